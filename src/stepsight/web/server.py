"""Listening on an address."""

import socket
from contextlib import suppress
from urllib.parse import quote

import uvicorn

from stepsight.errors import StepsightError
from stepsight.web.app import create_app
from stepsight.web.guards import Access
from stepsight.web.workspace import Workspace


class Server:
    """Takes its port at once, so that a busy one is refused before anything is announced."""

    def __init__(self, workspace: Workspace, access: Access, port: int = 0) -> None:
        family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
        try:
            self._socket = socket.create_server((access.host, port), family=family)
        except OSError as error:
            raise StepsightError(
                f"cannot listen on {access.host}, port {port}: {error.strerror}; "
                "choose another with --port or --host"
            ) from error
        # Without this, an answer's body waits 40 ms for its headers to be acknowledged.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host = socket.gethostname() if access.host in ("0.0.0.0", "::") else access.host
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"
        self.link = f"{self.url}/?token={quote(access.token)}" if access.token else self.url
        # The access log is off because it would hold the token.
        self.uvicorn = uvicorn.Server(
            uvicorn.Config(
                create_app(workspace, access),
                log_config=None,
                access_log=False,
                proxy_headers=False,
                ws="none",
                timeout_graceful_shutdown=2,
            )
        )

    def run(self) -> None:
        """Answer requests until interrupted."""
        with self._socket, suppress(KeyboardInterrupt):
            self.uvicorn.run([self._socket])
