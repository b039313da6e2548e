"""Fetch a page from the public internet. This machine and its network are off limits."""

import asyncio
import ipaddress
import re
import socket
from html.parser import HTMLParser
from typing import Annotated

import httpx2
from pydantic import Field

from ..networking import Route
from .bench import MODEL_LIMIT, Bench, ToolError
from .definitions import tool

ALLOWED_HOSTS = "ITERION_WEB_FETCH_HOSTS"
_SECONDS, _MOST_REDIRECTS, _LARGEST_PAGE = 30, 5, 4 * 2**20
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_TEXTUAL = re.compile(r"^$|^text/|json|xml|javascript|yaml|toml")
# A compressed page could unfold to any size.
_HEADERS = {"User-Agent": "iterion", "Accept-Encoding": "identity"}


@tool("Fetch a public web page by GET, as text.")
async def web_fetch(
    bench: Bench, url: str, max_bytes: Annotated[int, Field(ge=2)] = MODEL_LIMIT // 2
) -> str:
    try:
        async with asyncio.timeout(_SECONDS):
            address = httpx2.URL(url)
            address = httpx2.URL(bench.revealed_for(address.host, url))
            for _ in range(_MOST_REDIRECTS + 1):
                response, data = await _get(bench, address)
                if not response.has_redirect_location:
                    break
                moved = address.join(response.headers["location"])
                if moved.host != address.host:  # permission rules must have their say on it
                    raise ToolError(f"{url} has moved to {moved}; fetch that if you need it")
                address = moved
    except TimeoutError:
        raise ToolError(f"{url} did not answer within {_SECONDS} s") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ToolError(f"cannot fetch {url}: {error or type(error).__name__}") from None
    kind = response.headers.get("content-type", "").lower()
    if not _TEXTUAL.search(kind):
        raise ToolError(f"{url} is {kind}, not text (HTTP {response.status_code})")
    text = data.decode(response.encoding or "utf-8", "replace")
    if "html" in kind:
        text = await asyncio.to_thread(_PageText.of, text)
    if not response.is_success:
        raise ToolError(f"HTTP {response.status_code}: {bench.clipped(text, 2000)}")
    return bench.clipped(text, min(max_bytes, bench.limit))


async def _get(bench: Bench, url: httpx2.URL) -> tuple[httpx2.Response, bytes]:
    if url.scheme not in ("http", "https") or not url.host:
        raise ToolError("only http and https addresses can be fetched")
    host = url.raw_host.decode()
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = sorted((str(entry[4][0]) for entry in found), key=lambda address: ":" in address)
    allowed = bench.plan.env.get(ALLOWED_HOSTS, "").replace(" ", "").lower().split(",")
    if not {host, url.netloc.decode()} & set(allowed) and not all(map(is_public, addresses)):
        raise ToolError(f"{host} is a local or private address, and is not in {ALLOWED_HOSTS}")
    route = Route.to(str(url), bench.plan.env)
    # Connect to the address that was checked: a second look-up could give another.
    target = url if route.proxy else url.copy_with(host=addresses[0])
    headers = {**_HEADERS, "Host": url.netloc.decode()}
    async with (
        await asyncio.to_thread(route.client, httpx2.Timeout(_SECONDS), headers) as client,
        client.stream("GET", target, extensions={"sni_hostname": host}) as response,
    ):
        if response.headers.get("content-encoding", "identity") != "identity":
            raise ToolError(f"{host} sent compressed data, which was not asked for")
        data = bytearray()
        async for chunk in response.aiter_raw():
            data += chunk
            if len(data) > _LARGEST_PAGE:
                return response, bytes(data) + b"\n[The rest of the page was not fetched]"
    return response, bytes(data)


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(int(ip) % 2**32) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or translated or ip
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


class _PageText(HTMLParser):
    _UNSEEN = ("script", "style", "svg", "template")
    _BLOCK = re.compile(r"p|div|br|li|tr|h\d|pre|title|section|article")

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.inside = ""

    @classmethod
    def of(cls, page: str) -> str:
        parser = cls()
        parser.feed(page)
        parser.close()
        lines = (line.rstrip() for line in "".join(parser.pieces).splitlines())
        return "\n".join(filter(None, lines))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in self._UNSEEN:
            self.inside = self.inside or tag
        self.pieces.append("\n" if self._BLOCK.fullmatch(tag) else " " * (tag in ("td", "th")))

    def handle_endtag(self, tag: str) -> None:
        if tag == self.inside:
            self.inside = ""

    def handle_data(self, data: str) -> None:
        if not self.inside:
            self.pieces.append(data)
