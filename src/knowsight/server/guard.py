"""Refuse, before reading their bodies, the requests that the server should not or cannot take."""

from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; connect-src 'self'; "
        "img-src data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """ASGI middleware for a server with no passwords.

    Any site open in the user's browser can send requests to loopback. One that posts from its own origin gives
    itself away by `Origin`; one that points its own name at this address (DNS rebinding), by `Host`.
    """

    def __init__(self, app: ASGIApp, names: Iterable[str], max_bytes: int, queue: int) -> None:
        self.app = app
        self.names = {"localhost", *(name.lower() for name in names)}
        self.max_bytes = max_bytes
        self.free = queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        places = int(scope["method"] == "POST")
        try:
            self._admit(Headers(scope=scope), places)
        except HTTPException as refusal:
            response = JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)
            return await response(scope, receive, send_with_headers)
        self.free -= places
        try:
            await self.app(scope, receive_within_limit, send_with_headers)
        finally:
            self.free += places

    def _admit(self, headers: Headers, places: int) -> None:
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            raise HTTPException(403, "this server does not answer to that host name: start it with --allow-host NAME")
        if "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "requests from pages of other sites are refused")
        if (length := headers.get("content-length", "")).isdecimal():
            self._check_size(int(length))
        if places > self.free:
            raise HTTPException(503, "the queue is full: try again in a moment", {"Retry-After": "1"})

    def _is_ours(self, host: str) -> bool:
        """A listed name, or a bare address, which no other site can rebind."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self.names or bool(ip_address(name))
        except ValueError:
            return False

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise HTTPException(413, f"the upload is over the limit of {self.max_bytes / 2**20:g} MB (--max-upload)")
