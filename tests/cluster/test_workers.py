"""`iterion worker` on a server that iterion did not start."""

import re
import signal
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from fake_models import FakeModels
from harness import until
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from small_bots import HELD, WHERE, logged

from iterion_temporal.service.server import usable_port


def test_a_run_is_queued_until_a_worker_brings_its_own_surroundings(
    iterion, start_worker, workspace
):
    iterion.write("where.bot", WHERE)
    following = iterion.start("run", "where.bot", "--run-id", "queued", env={"WHO": "the client"})
    until(lambda: "iterion worker" in following.err)
    assert iterion.status("queued") == "queued"

    start_worker(WHO="the worker")
    assert following.result().code == 0
    seen = iterion.json("inspect", "--run-id", "queued")["run"]["outputs"]["where"]
    assert (seen["folder"], seen["name"]) == (str(workspace), "the worker")
    assert not list(iterion.machine.home.rglob("launches/*.json"))


def test_a_run_outlives_one_of_two_workers_with_its_blobs_in_s3(
    iterion, s3_env, start_worker, workspace
):
    iterion.env |= s3_env
    workers = {name: start_worker(WHO=name) for name in ("one", "two")}
    large = HELD.replace("echo first >> log", "echo first >> log; seq 100000")
    large = large.replace(
        "echo last >> log", "echo last >> log; echo {{input.text}} | wc -w > size"
    )
    large = large.replace("held -> last", 'held -> last with { text: "{{outputs.first.result}}" }')
    iterion.write("held.bot", large)
    following = iterion.start("run", "held.bot", "--json")

    holder = workspace / "holder"
    workers[until(lambda: holder.exists() and holder.read_text().strip())].end()
    (workspace / "go").touch()

    assert following.result().json["status"] == "finished"
    assert logged(workspace) == ["first", "held", "last"]
    assert int((workspace / "size").read_text()) == 100_000
    assert not (workspace / ".iterion" / "blobs").exists()


def test_sigterm_lets_a_model_call_finish_and_takes_no_more_work(iterion, start_worker, workspace):
    iterion.write(
        "ask.bot",
        """
        prompt question:
          @slow@

        agent ask:
          model: "anthropic/claude-sonnet-4-6"
          user: question

        tool last:
          command: `printenv WHO > log`

        workflow asking:
          entry: ask
          ask -> last
          last -> done
        """,
    )
    with FakeModels({"@slow@": [{"text": "at last", "delay": 2}]}) as models:
        leaving = start_worker(WHO="leaving", **models.env())
        following = iterion.start("run", "ask.bot", "--json")
        assert models.wait_for("@slow@", 60)
        leaving.send_signal(signal.SIGTERM)
        assert leaving.result().code == 0
        assert logged(workspace) == []

        start_worker(WHO="next", **models.env())
        assert following.result().json["status"] == "finished"
        assert len(models.requests) == 1
    assert logged(workspace) == ["next"]


def test_a_command_that_outlasts_the_grace_is_left_to_the_next_worker(
    iterion, start_worker, workspace
):
    leaving = start_worker("--grace", "0.2")
    iterion.write("held.bot", HELD)
    following = iterion.start("run", "held.bot", "--json")
    until(lambda: "held" in logged(workspace))
    leaving.send_signal(signal.SIGTERM)
    assert leaving.result().code == 0

    start_worker()
    (workspace / "go").touch()
    assert following.result().json["status"] == "finished"
    assert logged(workspace) == ["first", "held", "last"]


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        self.send_response(200)
        self.end_headers()


def test_metrics_and_traces(iterion, start_worker):
    metrics = f"127.0.0.1:{usable_port()}"
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        collector.spans = []
        threading.Thread(target=collector.serve_forever, args=(0.05,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{collector.server_port}"
        worker = start_worker("--metrics-address", metrics, OTEL_EXPORTER_OTLP_ENDPOINT=endpoint)
        iterion.write("where.bot", WHERE)
        iterion.json("run", "where.bot")

        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        completed = re.compile(rb'^temporal_workflow_completed_total\{.*"whereabouts".*\} 1$', re.M)
        page = until(lambda: completed.search(direct.open(f"http://{metrics}/metrics").read()))
        assert b"temporal_activity_execution_latency_count" in page.string
        taken = iterion("worker", "--metrics-address", metrics)
        assert (taken.code, "cannot serve metrics" in taken.stderr) == (2, True)

        worker.send_signal(signal.SIGTERM)
        assert worker.result().code == 0
        collector.shutdown()
    traces = {span.name: span.trace_id for span in collector.spans}
    assert traces["RunActivity:iterion.command"] == traces["RunWorkflow:whereabouts"]
