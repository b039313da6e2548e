"""The providers' SDK clients, configured from a run's environment and from nothing else.

Requests go through each client's `post`, already encoded. The typed methods would walk and encode
the whole conversation on the event loop at every turn.
"""

import asyncio
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

import httpx2

from iterion_temporal.engine.steps import AUTH_FAILED, NETWORK_TRANSIENT
from iterion_temporal.errors import NodeError

from ..networking import Route
from .failures import failure
from .wire import Wire

# `read` bounds the silence between two events; reasoning models can be silent for minutes.
_TIMEOUT = httpx2.Timeout(600, connect=15)
_ANTHROPIC, _OPENAI = "https://api.anthropic.com", "https://api.openai.com/v1"
_KEYS = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "foundry": "AZURE_OPENAI_API_KEY and AZURE_OPENAI_ENDPOINT",
}


@dataclass(frozen=True)
class Endpoint:
    sdk: str
    url: str
    route: Route
    key: str = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(repr=False)

    @classmethod
    def of(cls, provider: str, environment: Mapping[str, str]) -> "Endpoint":
        def env(name: str) -> str:
            return environment.get(name, "").strip()

        sdk, headers = "anthropic" if provider == "anthropic" else "openai", {}
        if provider == "anthropic":
            key, url = env("ANTHROPIC_API_KEY"), env("ANTHROPIC_BASE_URL")
            headers["X-Api-Key"] = key  # where servers that imitate the API look for it
            key = key or env("ANTHROPIC_AUTH_TOKEN")
            if not key and env("ZAI_API_KEY"):
                key, url = env("ZAI_API_KEY"), url or "https://api.z.ai/api/anthropic"
            url = url.rstrip("/").removesuffix("/v1") or (_ANTHROPIC if key else "")
            if url == _ANTHROPIC:
                headers.clear()
        elif provider == "openai":
            key = env("OPENAI_API_KEY")
            url = env("OPENAI_BASE_URL").rstrip("/") or (_OPENAI if key else "")
            headers["OpenAI-Organization"] = env("OPENAI_ORG_ID")
            headers["OpenAI-Project"] = env("OPENAI_PROJECT_ID")
        else:
            key, resource = env("AZURE_OPENAI_API_KEY"), env("AZURE_OPENAI_ENDPOINT").rstrip("/")
            url = f"{resource}/openai/v1" if key and resource else ""
        if not url:
            raise NodeError(f"no key for {provider}: set {_KEYS[provider]}", AUTH_FAILED)
        if not url.startswith(("http://", "https://")):
            raise NodeError(f"the base URL of {provider} must start with http:// or https://")
        if not (key.isascii() and key.isprintable()):
            raise NodeError(
                f"the key for {provider} holds a character that no key has", AUTH_FAILED
            )
        for line in env(f"{sdk.upper()}_CUSTOM_HEADERS").splitlines():
            name, _, value = line.partition(":")
            headers[name.strip()] = value.strip()
        given = tuple((name, value) for name, value in headers.items() if value)
        return cls(sdk, url, Route.to(url, environment), key, given)

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def own_api(self) -> bool:
        return self.url in (_ANTHROPIC, _OPENAI)


# A client's connections belong to the loop that opened them.
_clients: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[Endpoint, Any]] = WeakKeyDictionary()


async def exchange(endpoint: Endpoint, wire: Wire, on_event: Callable[[], None]) -> None:
    """Send the wire's request, and feed it the reply."""
    clients = _clients.setdefault(asyncio.get_running_loop(), {})
    if endpoint not in clients:
        clients.setdefault(endpoint, await asyncio.to_thread(_new_client, endpoint))
    sdk, model = import_module(endpoint.sdk), wire.request.model
    content = await asyncio.to_thread(lambda: json.dumps(wire.body()).encode())
    try:
        stream = await clients[endpoint].post(
            wire.path,
            content=content,
            cast_to=object,
            stream=True,
            stream_cls=sdk.AsyncStream[object],
        )
        async with stream:
            async for event in stream:
                wire.feed(event)
                on_event()
        kind = stream.response.headers.get("content-type", "")
        if not wire.stop_reason and ("json" in kind or "html" in kind):
            raise NodeError(
                f"{endpoint.host} sent {kind}, not a model's stream; check the base URL"
            )
    except sdk.APIStatusError as error:
        status = error.status_code if error.status_code >= 300 else None
        raise failure(model, status, error.body, error.response.headers) from None
    except (sdk.APIConnectionError, httpx2.HTTPError) as error:
        cause = str(error.__cause__ or "") or error
        message = f"the connection to {endpoint.host} failed: {cause}"
        raise NodeError(message, NETWORK_TRANSIENT) from None
    except sdk.APIError as error:
        raise failure(model, None, error.body) from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        message = f"cannot read the reply from {endpoint.host}: {error!r}"
        raise NodeError(message, NETWORK_TRANSIENT) from None


def _new_client(endpoint: Endpoint) -> Any:
    sdk = import_module(endpoint.sdk)
    try:
        options = {
            "api_key": endpoint.key or "none",  # given no key, an SDK would look for the worker's
            "base_url": endpoint.url,
            "max_retries": 0,
            "timeout": _TIMEOUT,
            "http_client": endpoint.route.client(_TIMEOUT),
        }
        if endpoint.sdk == "anthropic":
            client = sdk.AsyncAnthropic(**options, open_telemetry=False)
        else:
            client = sdk.AsyncOpenAI(**options)
            client.organization = client.project = client.admin_api_key = None
    except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
        raise NodeError(f"cannot set up the connection to {endpoint.host}: {error}") from None
    # Both constructors add the worker's *_CUSTOM_HEADERS, and no argument stops them.
    client._custom_headers = dict(endpoint.headers)
    return client
