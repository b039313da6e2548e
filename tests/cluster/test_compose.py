"""No container engine is needed, so the stack is validated but not run."""

import json
import subprocess
from pathlib import Path

from iterion_temporal.service.programs import install

DOCKER = Path(__file__).parents[2] / "docker"


def test_the_stack_is_valid_and_published_on_loopback_only():
    compose = install("docker-compose", "5.5.1", "docker-compose")
    command = [compose, "--file", DOCKER / "compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, env={}))["services"]

    published = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in published] == ["127.0.0.1"] * 3
    assert services["worker"]["deploy"]["replicas"] == 2
    for service in services.values():
        for volume in service.get("volumes", []):
            assert volume["type"] != "bind" or Path(volume["source"]).is_file()
    build = services["worker"]["build"]
    assert (Path(build["context"]) / build["dockerfile"]).is_file()
