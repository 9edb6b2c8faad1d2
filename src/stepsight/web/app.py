"""The FastAPI app: the routes, the static pages, and errors turned into answers."""

import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from stepsight.corpus.editing import StaleLabelsError
from stepsight.errors import StepsightError
from stepsight.web.guards import Access, Guard, refusal
from stepsight.web.routes import graph, jobs, library, plans, video
from stepsight.web.workspace import Workspace

_STATIC = Path(__file__).with_name("static")


def create_app(workspace: Workspace, access: Access) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        workspace.close()

    # FastAPI's own documentation pages load scripts from the network, so they are off.
    app = FastAPI(
        title="stepsight",
        version=version("stepsight"),
        description='Times are seconds. An error is a 4xx status with {"detail": its cause}.',
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
    )
    app.state.workspace = workspace
    for routes in (library, video, plans, graph, jobs):
        app.include_router(routes.router, prefix="/api")
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    for kind in (StepsightError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, access=access)
    return app


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        causes = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors()[:3])
        return refusal(422, "; ".join(causes))
    return refusal(409 if isinstance(error, StaleLabelsError) else 400, error)
