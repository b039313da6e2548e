"""Reach a test's runs through Temporal itself, as its UI or its own CLI would."""

import asyncio
import json
import subprocess

from harness import temporal_program
from temporalio.client import Client


def temporal(iterion, *arguments):
    """Temporal's own command line, on the service of `iterion`."""
    address = iterion.machine.service.record().address
    command = [temporal_program(), *map(str, arguments), "--address", address]
    done = subprocess.run(command, env=iterion.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Temporal:
    def __init__(self, iterion):
        self.iterion = iterion
        if not iterion.machine.service.server.ready:
            iterion.json("up")
        self.address = iterion.machine.service.record().address

    def __call__(self, verb, run_id, *arguments):
        """`temporal workflow VERB`."""
        return temporal(self.iterion, "workflow", verb, "--workflow-id", run_id, *arguments)

    def signal(self, run_id, name, *payloads):
        inputs = [part for payload in payloads for part in ("--input", json.dumps(payload))]
        self("signal", run_id, "--name", name, *inputs)

    def with_client(self, act):
        async def connected():
            return await act(await Client.connect(self.address))

        return asyncio.run(connected())

    def input(self, run_id):
        started = self.histories(run_id)[0].events[0].workflow_execution_started_event_attributes
        return json.loads(started.input.payloads[0].data)

    def histories(self, run_id):
        """Of the run's executions since it was last started, oldest first."""

        async def fetch(client):
            found, execution = [], None
            while not found or execution:
                handle = client.get_workflow_handle(run_id, run_id=execution)
                found.insert(0, await handle.fetch_history())
                started = found[0].events[0].workflow_execution_started_event_attributes
                execution = started.continued_execution_run_id
            return found

        return self.with_client(fetch)


def size_of_history(history):
    return sum(event.ByteSize() for event in history.events)
