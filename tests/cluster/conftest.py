"""A Temporal server and an S3 server that iterion did not start, set up as in docker/."""

import socket
from contextlib import closing
from pathlib import Path

import pytest
from harness import Iterion, Machine, until

from iterion_temporal.service.programs import install
from iterion_temporal.service.server import usable_port

SETUP = Path(__file__).parents[2] / "docker" / "setup.sh"


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def set_up(operator, env, *job):
    """Compose repeats a job until it succeeds, and again each time that the stack starts."""

    def run():
        return operator.spawn(["sh", SETUP, *job], env=env).result()

    until(lambda: run().code == 0, timeout=30, interval=0.3)
    again = run()
    assert again.code == 0, again


@pytest.fixture(scope="package")
def operator(tmp_path_factory):
    root = tmp_path_factory.mktemp("cluster")
    with closing(Iterion(Machine(root), root / "servers")) as shell:
        yield shell


@pytest.fixture(scope="package")
def temporal_env(operator):
    """The namespace `bots` is ready for iterion; `default` is not."""
    port = usable_port()
    operator.spawn(["temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1", f"-p{port}"],
                   env={"TEMPORAL_VERSION_CHECK_DISABLED": "1"})  # fmt: skip
    until(lambda: listening(port))
    env = {"TEMPORAL_ADDRESS": f"127.0.0.1:{port}", "TEMPORAL_NAMESPACE": "bots"}
    set_up(operator, env, "namespace", "bots")
    query = ["temporal", "workflow", "count", "--query", "IterionGates > 0"]
    until(lambda: operator.spawn(query, env=env).result().code == 0, interval=0.3)
    return env


@pytest.fixture(scope="package", autouse=True)
def s3_env(operator):
    """Started first: SeaweedFS holds back writes for 15 s, during which other tests can run."""
    weed = install("seaweedfs", "4.18", "weed")
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3")
             for kind in ("", ".grpc")]  # fmt: skip
    distinct = {usable_port() for _ in range(2 * len(names))}
    ports = dict(zip(names, distinct, strict=False))
    env = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "only-for-this-test"}
    options = ["-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none", "-s3"]
    options += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-s3.port.iceberg=0"]
    options += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    options += [f"-{name}={port}" for name, port in ports.items()]
    operator.spawn([weed, "server", *options], env=env)
    env |= {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}", "AWS_ALLOW_HTTP": "true"}
    until(lambda: listening(ports["s3.port"]))
    set_up(operator, env, "bucket")
    yield env | {"ITERION_BLOBS": "s3://iterion/blobs"}
    for part in ("master", "volume", "filer", "s3"):
        Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink(
            missing_ok=True
        )


@pytest.fixture
def iterion(private_iterion, temporal_env, request):
    """The command, pointed at the cluster and at a task queue of the test's own."""
    private_iterion.env |= temporal_env | {"ITERION_TASK_QUEUE": request.node.name}
    yield private_iterion
    assert not private_iterion.machine.service.folder.exists()


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path.resolve() / "workspace").mkdir()
    return folder


@pytest.fixture
def start_worker(iterion, workspace):
    def start(*options, **env):
        env["ITERION_STORE_DIR"] = None
        worker = iterion.start("worker", "--workspace", workspace, *options, env=env)
        until(lambda: "Serving" in worker.err or worker.poll() is not None)
        assert worker.poll() is None, worker.err
        return worker

    return start
