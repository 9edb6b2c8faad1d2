"""Who may ask, and how much they may send. Every request passes here first."""

import ipaddress
import re
import secrets
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stepsight.errors import StepsightError
from stepsight.files import short_hash

BODY_BYTES = {"/api/uploads/": 4 * 2**30, "/api/pictures": 32 * 2**20, "/": 2**20}

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; object-src 'none'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@dataclass(frozen=True)
class Access:
    """The address listened on, and the token that requests must show, if any."""

    host: str = "127.0.0.1"
    token: str | None = None

    @classmethod
    def at(cls, host: str, token: str | None = None) -> "Access":
        """Beyond loopback there is always a token: the one given, or a random one."""
        if token and not re.fullmatch(r"[\w.~-]{12,}", token, re.ASCII):
            raise StepsightError("a token is 12 or more letters, digits, or any of . _ ~ -")
        return cls(host, token or (None if _is_loopback(host) else secrets.token_urlsafe(24)))

    def answers_to(self, host_header: str) -> bool:
        """Any other name could be a stranger's, pointed at this machine to get past browsers."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        if _is_loopback(name) or _is_loopback(self.host):
            return _is_loopback(name)
        machine = socket.gethostname().lower()
        return bool(_address(name)) or name in (self.host.lower(), machine, f"{machine}.local")


class Guard:
    """ASGI middleware that enforces an `Access` and the limits on bodies."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        limits = (size for start, size in BODY_BYTES.items() if scope["path"].startswith(start))
        limit = next(limits, 0)
        answer = self._foreign(request) or self._unknown(request) or _oversized(request, limit)
        return await (answer or self.app)(scope, _limited(receive, limit), send_marked)

    def _foreign(self, request: Request) -> Response | None:
        headers = request.headers
        host = headers.get("host", "")
        if not self.access.answers_to(host):
            return refusal(403, f"this server does not answer to the host {host!r}")
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return refusal(403, f"requests from {headers['origin']} are refused")
        # Pictures and videos that another site embeds come with no Origin.
        embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if embedded and request.scope["path"].startswith("/api"):
            return refusal(403, "requests from other sites are refused")
        return None

    def _unknown(self, request: Request) -> Response | None:
        if not (token := self.access.token):
            return None

        def fits(given: str) -> bool:
            return secrets.compare_digest(given.encode(), token.encode())

        # Cookies ignore ports, so each token has its own.
        cookie = f"stepsight-{short_hash(token)[:6]}"
        if request.scope["path"] == "/" and fits(request.query_params.get("token", "")):
            welcome = RedirectResponse("/", 303)
            welcome.set_cookie(cookie, token, httponly=True, samesite="lax")
            return welcome
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if fits(bearer) or fits(request.cookies.get(cookie, "")):
            return None
        return refusal(401, "a token is needed; open the link that `stepsight serve` printed")


def refusal(status: int, cause: object) -> Response:
    """Every error has this one shape."""
    return JSONResponse({"detail": str(cause).encode(errors="replace").decode()}, status)


def _too_large(limit: int) -> str:
    return f"the request is over the limit of {limit / 2**20:,.0f} MiB"


def _oversized(request: Request, limit: int) -> Response | None:
    declared = request.headers.get("content-length", "")
    return refusal(413, _too_large(limit)) if declared.isdigit() and int(declared) > limit else None


def _limited(receive: Receive, limit: int) -> Receive:
    """For bodies that do not declare their length."""
    received = 0

    async def counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise HTTPException(413, _too_large(limit))
        return message

    return counted


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"
