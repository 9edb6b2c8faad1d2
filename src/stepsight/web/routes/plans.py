"""Plans from a start to a goal."""

import uuid
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool

from stepsight.corpus.store import feature_file
from stepsight.errors import StepsightError
from stepsight.media.picture import read_picture
from stepsight.web.graph_views import examples
from stepsight.web.routes.shared import Work, receive_file, video_named
from stepsight.web.schemas import End, PlannedStep, Question, RankedPlan, StoredPicture
from stepsight.web.workspace import Workspace

router = APIRouter(tags=["plan"])

_KEPT_PICTURES = 32


@router.post("/pictures", status_code=201)
async def store_picture(work: Work, request: Request) -> StoredPicture:
    """Keep the body, a picture, for a while, to plan from or to."""
    path = _picture_file(work, uuid.uuid4().hex)
    await receive_file(request, path)
    try:
        await run_in_threadpool(read_picture, path)
    except StepsightError:
        path.unlink()
        raise HTTPException(400, "the file is not a readable picture, or is too large") from None
    oldest_first = sorted(work.scratch.glob("*.png"), key=lambda one: one.stat().st_mtime)
    for old in oldest_first[:-_KEPT_PICTURES]:
        old.unlink()
    return StoredPicture(picture=path.stem)


@router.post("/plans")
def plans(work: Work, question: Question) -> list[RankedPlan]:
    """Ranked plans, each step with a clip that shows it."""
    shelf, advisor = work.shelf(), work.advisor()
    found = advisor.plan(
        _given(work, question.start),
        _given(work, question.goal),
        **question.model_dump(exclude={"start", "goal"}),
    )

    def planned(task: str, step: str) -> PlannedStep:
        clips = examples(shelf, advisor, task, step)
        return PlannedStep(step=step, example=clips[0] if clips else None)

    return [
        RankedPlan(
            task=plan.task,
            probability=plan.probability,
            known_task=plan.known_task,
            steps=[planned(plan.task, step) for step in plan.steps],
        )
        for plan in found
    ]


def _picture_file(work: Workspace, picture: str) -> Path:
    # The suffix marks it as a picture; its format is read from its bytes.
    return work.scratch / f"{picture}.png"


def _given(work: Workspace, end: End) -> str:
    """An end as the command line writes it. No path ever comes from the request."""
    if end.video:
        shelf = work.shelf()
        video = video_named(shelf, end.video)
        if end.time > shelf.seconds(video):
            raise HTTPException(400, f"{end.time:g} s is past the end of {video.name}")
        # A procedure is read at one row a second, so a time must be given it in rows.
        scale = 1.0 if work.advisor().model else shelf.corpus.space.rate
        return f"{feature_file(work.folder, video.fingerprint)}@{end.time * scale:.3f}"
    if end.picture:
        if not (path := _picture_file(work, end.picture)).exists():
            raise HTTPException(404, "that picture is no longer kept; choose it again")
        return str(path)
    return f"text:{end.text}"
