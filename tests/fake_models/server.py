"""Serve a script over HTTP, and record the requests."""

import contextlib
import json
import threading
from collections.abc import Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from .apis import APIS, CLOSING_FRAMES, error_body
from .reading import Json, Request, read_request
from .turns import turn_for

Script = Mapping[str, Sequence[Json]]

REPLY_KEYS = {
    "object", "text", "tool_calls", "error", "message", "retry_after",
    "delay", "usage", "times", "thinking", "stop", "cut", "code", "in_stream",
}  # fmt: skip


class FakeModels:
    """The server. Use it as a context manager, or call start() and stop()."""

    def __init__(self, script: Script | None = None):
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._queues: dict[str, list[Json]] = {}
        self._requests: list[Request] = []
        self.load(script or {})
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.models = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def load(self, script: Script) -> None:
        """Set the replies of the markers in `script`; other markers keep their position."""
        with self._changed:
            for marker, replies in script.items():
                unknown = {key for reply in replies for key in reply} - REPLY_KEYS
                if unknown or not replies:
                    problem = f"unknown reply keys {sorted(unknown)}" if unknown else "no replies"
                    raise ValueError(f"marker {marker!r}: {problem}")
                self._queues[marker] = [r for r in replies for _ in range(r.get("times", 1))]

    def env(self) -> dict[str, str]:
        """Environment variables that point both providers at this server."""
        return {
            "ANTHROPIC_API_KEY": "fake-key",
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_API_KEY": "fake-key",
            "OPENAI_BASE_URL": f"{self.url}/v1",
        }

    @property
    def requests(self) -> list[Request]:
        with self._changed:
            return list(self._requests)

    def wait_for(self, marker: str, timeout: float) -> bool:
        """Block until a request has matched `marker`."""

        def seen() -> bool:
            return any(request.marker == marker for request in self._requests)

        with self._changed:
            self._changed.wait_for(lambda: seen() or self._stopping.is_set(), timeout)
            return seen()

    def start(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def stop(self) -> None:
        self._stopping.set()
        with self._changed:
            self._changed.notify_all()
        self._http.shutdown()
        self._http.server_close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def answer(self, request: Request) -> Json:
        """Record a request, wait as scripted and return its reply."""
        reply: Json = {"error": 400, "message": "no scripted reply matches this request"}
        with self._changed:
            for marker, queue in self._queues.items():
                if marker in request.system or marker in request.user:
                    request.marker = marker
                    reply = queue.pop(0) if len(queue) > 1 else queue[0]
                    break
            self._requests.append(request)
            self._changed.notify_all()
        self._stopping.wait(reply.get("delay", 0))
        return reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    models: FakeModels


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or each reply on a kept connection is 40 ms late
    server: _Server

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: requests are recorded instead."""

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a cancelled call simply hangs up
            super().handle()

    def do_POST(self) -> None:
        raw = self._read_body()
        path = self.path.partition("?")[0].rstrip("/")
        api = next((name for name in APIS if path.endswith(f"/{name}")), None)
        if api is None:
            return self._send_error({"error": 404, "message": f"unknown path {path}"})
        try:
            request = read_request(api, json.loads(raw))
        except (ValueError, TypeError, AttributeError) as error:
            return self._send_error({"error": 400, "message": f"malformed request: {error}"})
        request.headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.models.answer(request)
        if "error" in reply and not reply.get("in_stream"):
            return self._send_error(reply)
        build, frames = APIS[api]
        whole = build(turn_for(request, reply))
        if not request.stream:
            return self._send(200, json.dumps(whole))
        sent, lines = list(frames(whole)), []
        if reply.get("cut") or "error" in reply:
            del sent[-CLOSING_FRAMES[api] :]
        if "error" in reply:
            sent.append(("error", error_body(reply)))
        for event, data in sent:
            lines += [f"event: {event}"] if event else []
            lines += [f"data: {data if isinstance(data, str) else json.dumps(data)}", ""]
        return self._send(200, "\n".join(lines) + "\n", {"Content-Type": "text/event-stream"})

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline().split(b";")[0], 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def _send_error(self, reply: Json) -> None:
        headers = {"Retry-After": str(reply["retry_after"])} if "retry_after" in reply else {}
        self._send(reply["error"], json.dumps(error_body(reply)), headers)

    def _send(self, status: int, text: str, headers: Mapping[str, str] | None = None) -> None:
        payload = text.encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)
