"""The corpus as a whole: its videos, and searching them."""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from stepsight import searching
from stepsight.bundle import hub
from stepsight.corpus import Video
from stepsight.errors import StepsightError
from stepsight.types import DEFAULT_SPLIT, EXTERNAL
from stepsight.web.advisor import ENCODER, Advisor
from stepsight.web.guards import BODY_BYTES
from stepsight.web.routes.shared import Work, video_named
from stepsight.web.schemas import Found, Listed, Listing, Overview
from stepsight.web.shelf import Shelf, pixel_file

router = APIRouter(tags=["library"])


@router.get("/corpus")
def overview(work: Work) -> Overview:
    shelf = work.shelf()
    encoder = shelf.corpus.space.encoder
    return Overview(
        name=work.folder.resolve().name,
        videos=len(shelf.corpus.videos),
        labelled=shelf.labelled,
        tasks=dict(sorted(shelf.tasks.items())),
        encoder=None if encoder == EXTERNAL else encoder,
        model=hub.spelt(work.model_folder) if work.advisor().model else None,
        procedure=work.procedure.name if work.procedure else None,
        train_into=str(work.training_target()),
        knowledge_graph=work.has_graph,
        upload_bytes=BODY_BYTES["/api/uploads/"],
    )


@router.get("/videos")
def videos(
    work: Work,
    name: Annotated[str, Query(description="a part of the name")] = "",
    task: str = "",
    show: Literal["all", "labelled", "unlabelled"] = "all",
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=200)] = 24,
) -> Listing:
    """A page of videos by name. None is read by the model for this."""
    shelf, advisor, part = work.shelf(), work.advisor(), name.casefold()
    chosen = [
        video
        for video in shelf.corpus.videos.values()
        if (not task or video.task == task)
        and (show == "all" or bool(video.steps) == (show == "labelled"))
        and (not part or part in video.name.casefold())
    ]
    page = [_listed(shelf, advisor, video) for video in chosen[offset : offset + limit]]
    return Listing(total=len(chosen), videos=page)


@router.get("/videos/{name}/summary")
def summary(work: Work, name: str) -> Listed:
    """One entry of the list, after reading the video if that is needed and possible."""
    shelf, advisor = work.shelf(), work.advisor()
    video = video_named(shelf, name)
    if not video.steps:
        with suppress(StepsightError):
            advisor.review(shelf.corpus, video)
    return _listed(shelf, advisor, video)


@router.get("/label-next")
def label_next(work: Work) -> list[str]:
    """The unlabelled videos that would teach the most."""
    return work.shelf().label_next


@router.get("/steps")
def steps(work: Work, task: str = "") -> dict[str, list[str]]:
    """The steps that are known, by task: of one task, or of the first 500."""
    names = work.order().names
    wanted = [at for at, known in enumerate(names.tasks) if task in ("", known)]
    return {names.tasks[at]: list(names.texts(at)) for at in wanted[:500]}


@router.get("/labelled-steps")
def labelled_steps(work: Work, task: str) -> list[str]:
    """The steps in a task's saved labels, which the model may not have learnt yet."""
    return work.shelf().steps(task)


@router.get("/search")
def search(
    work: Work,
    phrase: Annotated[str, Query(min_length=1, max_length=500)],
    top: Annotated[int, Query(ge=1, le=100)] = 12,
) -> list[Found]:
    """The moments that match a phrase. With external features, it must name a known step."""
    shelf, model = work.shelf(), work.advisor().model
    if not shelf.corpus.videos:
        return []
    with ENCODER:
        if model and shelf.corpus.space.encoder == EXTERNAL:
            matches = searching.search(shelf.corpus, step=phrase, model=model, top=top)
        else:
            matches = searching.search(shelf.corpus, phrase, top=top)
    return [
        Found(**vars(shelf.clip(one.video, one.start, one.end)), score=one.score) for one in matches
    ]


def _listed(shelf: Shelf, advisor: Advisor, video: Video) -> Listed:
    shown = shelf.timeline(video)
    findings = None
    if video.steps:
        findings = advisor.check(shown)
    elif review := advisor.remembered(video):
        shown, findings = review
    return Listed(
        name=video.name,
        task=video.task or (shown.task if shown.known_task else None),
        seconds=shelf.seconds(video),
        kind=video.kind,
        pictures=bool(pixel_file(video)),
        side=video.splits.get(DEFAULT_SPLIT),
        labelled=bool(video.steps),
        segments=shown.segments,
        findings=findings,
    )
