"""A real model under llama.cpp: set ITERION_TEST_GGUF to its file, with `llama-server` on PATH."""

import os
import socket
import subprocess
from contextlib import suppress

import httpx2
import pytest
from harness import until

from iterion_temporal.errors import NodeError

MODEL = os.environ.get("ITERION_TEST_GGUF")
pytestmark = pytest.mark.skipif(not MODEL, reason="ITERION_TEST_GGUF names no model file")

SCHEMA = {
    "type": "object",
    "properties": {
        "mood": {"type": "string", "enum": ["happy", "sad"]},
        "sure": {"type": "boolean"},
    },
    "required": ["mood", "sure"],
}


@pytest.fixture
def llama():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = (
        f"--host 127.0.0.1 --port {port} --jinja -c 1024 -np 1 -t 1 --temp 0 --no-webui --offline"
    )

    def healthy():
        with suppress(httpx2.HTTPError):
            return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    with subprocess.Popen(["llama-server", "-m", MODEL, *options.split()]) as server:
        try:
            until(healthy)
            yield {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "OPENAI_API_KEY": ""}
        finally:
            server.kill()


async def test_a_structured_call_on_a_real_model(talk, llama):
    def ask(message, **settings):
        brief = {"message": message, "reply_schema": SCHEMA, "corrections": 0}
        return talk(model="openai/local", env=llama, brief=brief, **settings).run()

    done = await ask("What is the mood of: 'What a lovely day!'")
    assert done.fields["mood"] in ("happy", "sad") and isinstance(done.fields["sure"], bool)
    assert done.usage.input_tokens > 20 and done.usage.output_tokens > 5
    with pytest.raises(NodeError, match="cut off"):
        await ask("And of: 'Oh no.'", max_tokens=3)
    with pytest.raises(NodeError) as raised:
        await ask("word " * 2000)
    assert raised.value.code == "CONTEXT_LENGTH_EXCEEDED"
