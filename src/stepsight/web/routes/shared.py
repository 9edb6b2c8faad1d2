"""What every route needs."""

from pathlib import Path
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from starlette.concurrency import run_in_threadpool

from stepsight.corpus import Video
from stepsight.files import replacing
from stepsight.web.shelf import Shelf
from stepsight.web.workspace import Workspace


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


Work = Annotated[Workspace, Depends(_workspace)]


def video_named(shelf: Shelf, name: str) -> Video:
    if name not in shelf.corpus.videos:
        raise HTTPException(404, f"the corpus has no video {name!r}")
    return shelf.corpus.videos[name]


async def receive_file(request: Request, path: Path) -> None:
    """Store the request's body, whole or not at all, without holding it in memory."""
    try:
        with replacing(path) as file:
            async for chunk in request.stream():
                await run_in_threadpool(file.write, chunk)
            if not file.tell():
                raise HTTPException(400, "the file is empty")
    except OSError as error:
        raise HTTPException(400, f"cannot store the file: {error.strerror}") from error
