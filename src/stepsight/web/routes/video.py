"""One video: its timelines, its forecast, its labels, its chapters and its pixels."""

import io
import mimetypes
import threading
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse

from stepsight import limits
from stepsight.corpus.editing import revision, save_labels
from stepsight.errors import StepsightError
from stepsight.formats.timelines import FOR_MANY_VIDEOS, FOR_ONE_VIDEO
from stepsight.media import PICTURE_SUFFIXES
from stepsight.media.picture import read_picture
from stepsight.media.video import frames_at
from stepsight.types import DEFAULT_SPLIT, Guess, Segment
from stepsight.web.routes.shared import Work, video_named
from stepsight.web.schemas import Correction, Timelines
from stepsight.web.shelf import pixel_file

router = APIRouter(prefix="/videos/{name}", tags=["video"])

At = Annotated[float, Query(ge=0, le=limits.VIDEO_SECONDS, allow_inf_nan=False)]
# A page of thumbnails must not take every core, nor hold dozens of large frames.
_DECODERS = threading.Semaphore(2)


@router.get("")
def timelines(work: Work, name: str) -> Timelines:
    """The labelled and the predicted timeline, each with its findings."""
    shelf, advisor = work.shelf(), work.advisor()
    video = video_named(shelf, name)
    labelled = shelf.timeline(video)
    predicted, note = None, None
    try:
        predicted, findings = advisor.review(shelf.corpus, video)
    except StepsightError as error:
        findings, note = [], str(error)
    return Timelines(
        name=name,
        seconds=labelled.seconds,
        kind=video.kind,
        pictures=bool(pixel_file(video)),
        side=video.splits.get(DEFAULT_SPLIT),
        task=video.task,
        labels=labelled.segments,
        label_findings=advisor.check(labelled) if video.steps else [],
        revision=revision(video),
        predicted=predicted,
        findings=findings,
        note=note,
    )


@router.put("/labels", responses={409: {"description": "The revision is no longer the stored one"}})
def correct(work: Work, name: str, correction: Correction) -> Timelines:
    """Replace the video's labels."""
    video_named(work.shelf(), name)
    steps = [Segment(label.step, label.start, label.end) for label in correction.labels]
    try:
        save_labels(work.folder, name, correction.task, steps, based_on=correction.revision)
    finally:
        work.shelf.forget()
    return timelines(work, name)


@router.get("/forecast")
def forecast(work: Work, name: str, at: At) -> list[Guess]:
    """The likeliest next steps, from the video up to a time and nothing after it."""
    shelf = work.shelf()
    return work.advisor().next(shelf.corpus, video_named(shelf, name), at)[:3]


@router.get("/chapters", response_class=Response)
def chapters(
    work: Work,
    name: str,
    form: Literal["vtt", "srt", "txt", "ffmeta", "csv", "json"] = "vtt",
) -> Response:
    """The saved labels, or the prediction if there are none, as a file."""
    shelf = work.shelf()
    video, suffix = video_named(shelf, name), f".{form}"
    advisor = work.advisor()
    timeline = shelf.timeline(video) if video.steps else advisor.review(shelf.corpus, video)[0]
    if suffix in FOR_ONE_VIDEO:
        text = FOR_ONE_VIDEO[suffix](timeline)
    else:
        text = FOR_MANY_VIDEOS[suffix]({name: timeline})
    download = f"attachment; filename*=UTF-8''{quote(name + suffix, safe='')}"
    return Response(text, 200, {"Content-Disposition": download}, "application/octet-stream")


@router.get("/media", response_class=FileResponse)
def media(work: Work, name: str) -> FileResponse:
    """The video's own file. Range requests are answered."""
    video = video_named(work.shelf(), name)
    if video.kind == "stills" or not (path := pixel_file(video)):
        raise HTTPException(404, f"{name} has no video file, or it has moved")
    kind = mimetypes.guess_type(path)[0] or ""
    return FileResponse(path, media_type=kind if kind.startswith("video/") else "video/mp4")


@router.get("/frame", response_class=Response)
def frame(
    work: Work, name: str, at: At = 0, size: Annotated[int, Query(ge=16, le=1280)] = 480
) -> Response:
    """A JPEG of the picture at a time, no more than `size` pixels a side."""
    shelf = work.shelf()
    video = video_named(shelf, name)
    if at > shelf.seconds(video) + 1:
        raise HTTPException(400, f"{at:g} s is past the end of {name}")
    if not (path := pixel_file(video, int(at * shelf.corpus.space.rate))):
        raise HTTPException(404, f"{name} has no pictures, or its file has moved")
    picture = _jpeg(path, video.fingerprint, 0 if video.kind == "stills" else at, size)
    return Response(picture, 200, {"Cache-Control": "private, max-age=600"}, "image/jpeg")


@lru_cache(512)
def _jpeg(path: Path, fingerprint: str, at: float, size: int) -> bytes:
    """`fingerprint` keeps a replaced video from being shown by its old frames."""
    with _DECODERS:
        if path.suffix.lower() in PICTURE_SUFFIXES:
            picture = read_picture(path)
        else:
            [picture] = frames_at(path, [at], slack=float("inf"))
        picture.thumbnail((size, size))
    picture.save(encoded := io.BytesIO(), "JPEG", quality=85)
    return encoded.getvalue()
