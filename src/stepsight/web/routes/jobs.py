"""Adding videos and training, which run as jobs."""

import re
import shutil
import uuid
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool

from stepsight.formats.features import FEATURE_SUFFIXES
from stepsight.formats.tables import tidy
from stepsight.media import VIDEO_SUFFIXES
from stepsight.web.jobs import Job
from stepsight.web.routes.shared import Work, receive_file
from stepsight.web.workspace import Workspace

router = APIRouter(tags=["jobs"])

_PLAIN_NAME = re.compile(r"[^.\s/\\:\x00-\x1f][^/\\:\x00-\x1f]*")
_NAME_BYTES = 200


@router.put("/uploads/{file_name}", status_code=202)
async def upload(work: Work, file_name: str, request: Request) -> Job:
    """Add the body, a video or feature file, to the corpus."""
    name = await run_in_threadpool(_new_name, work, file_name)
    if int(request.headers.get("content-length", 0)) > shutil.disk_usage(work.folder).free / 2:
        raise HTTPException(413, "the file would take over half of the free disk space")
    # A folder of its own, so that no upload can take the place of another.
    path = work.folder / "uploads" / uuid.uuid4().hex[:12] / file_name

    def tidy_up(_succeeded: bool) -> None:
        stored = work.shelf().corpus.videos.get(name)
        if not (stored and str(path.resolve()) in stored.sources):
            shutil.rmtree(path.parent, ignore_errors=True)

    try:
        await receive_file(request, path)
    except BaseException:
        shutil.rmtree(path.parent, ignore_errors=True)
        raise
    return work.jobs.start("add", name, {"corpus": work.folder, "file": path}, tidy_up)


@router.post("/training", status_code=202)
def train(work: Work) -> Job:
    """Train on the saved labels. The present model answers until the new one is complete."""
    if any(job.active and job.kind == "train" for job in work.jobs.recent()):
        raise HTTPException(409, "training is already under way")
    if not (work.shelf().labelled or work.procedure):
        raise HTTPException(400, "there is nothing to learn from; label and save a video first")
    return work.train()


@router.get("/jobs")
def jobs(work: Work) -> list[Job]:
    return work.jobs.recent()


@router.delete("/jobs/{job_id}", status_code=204)
def cancel(work: Work, job_id: int) -> None:
    if not (job := next((job for job in work.jobs.recent() if job.id == job_id), None)):
        raise HTTPException(404, f"there is no job {job_id}")
    work.jobs.cancel(job)


def _new_name(work: Workspace, file_name: str) -> str:
    """The name that the file's video would have."""
    if not _PLAIN_NAME.fullmatch(file_name) or len(file_name.encode()) > _NAME_BYTES:
        raise HTTPException(400, f"{file_name!r} is not a plain, short file name")
    if Path(file_name).suffix.lower() not in VIDEO_SUFFIXES | FEATURE_SUFFIXES:
        raise HTTPException(415, f"{file_name} is neither a video nor a feature file")
    name = tidy(Path(file_name).stem)
    if name in work.shelf().corpus.videos:
        raise HTTPException(409, f"the corpus already has a video {name!r}; rename the file")
    return name
