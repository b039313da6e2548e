"""HTTP clients that take their proxy and certificates from the run's environment, not ours."""

import ssl
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlsplit

import httpx2


@dataclass(frozen=True)
class Route:
    proxy: str | None
    certificates: str | None

    @classmethod
    def to(cls, url: str, env: Mapping[str, str]) -> "Route":
        def setting(name: str) -> str:
            return env.get(f"{name}_proxy") or env.get(f"{name.upper()}_PROXY", "")

        address = urlsplit(url)
        exempt = {"no": setting("no")}
        direct = urllib.request.proxy_bypass_environment(address.netloc, exempt)  # type: ignore[attr-defined]
        proxy = "" if direct else setting(address.scheme) or setting("all")
        if proxy and "://" not in proxy:
            proxy = f"http://{proxy}"
        return cls(proxy or None, env.get("SSL_CERT_FILE") or None)

    def client(
        self, timeout: httpx2.Timeout, headers: Mapping[str, str] | None = None
    ) -> httpx2.AsyncClient:
        """Blocks while it loads certificates."""
        return httpx2.AsyncClient(
            trust_env=False,
            proxy=self.proxy,
            verify=_trusting(self.certificates),
            timeout=timeout,
            headers=headers,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
        )


@cache
def _trusting(certificates: str | None) -> ssl.SSLContext:
    if certificates:
        return ssl.create_default_context(cafile=certificates)
    return httpx2.create_ssl_context(trust_env=False)
