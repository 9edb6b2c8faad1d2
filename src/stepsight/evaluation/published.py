"""Published figures, handed out only for the same data set, features and protocol."""

import math
import tomllib
from importlib import resources
from typing import Any

from stepsight.corpus import Corpus
from stepsight.formats.paprika import SUB_CLIP_SECONDS
from stepsight.types import DEFAULT_SPLIT

S3D = "s3d"
# Published runs lack a few videos too, so a corpus need not have every one.
_ENOUGH_VIDEOS = 0.97


def published(corpus: Corpus, protocol: str) -> dict[str, dict[str, list[float]]]:
    """Figures by method and metric; empty unless the corpus is what they were measured on.

    Arrays of the right width could be anything, so the user must have named them as S3D's.
    """
    stored = _stored()
    if corpus.benchmark not in stored["videos"] or not _is_s3d(corpus, 1):
        return {}
    listed = sum(DEFAULT_SPLIT in video.splits for video in corpus.videos.values())
    whole = listed >= _ENOUGH_VIDEOS * stored["videos"][corpus.benchmark]
    return dict(stored[str(corpus.benchmark)].get(protocol, {})) if whole else {}


def published_recognition(corpus: Corpus, pretrained_on: Corpus | None) -> dict[str, list[float]]:
    """Paprika's figures by method; empty unless both corpora are like the paper's."""
    stored = _stored()
    if not pretrained_on or (corpus.benchmark, pretrained_on.benchmark) != ("coin", "howto100m"):
        return {}
    subset = stored["recognition"]["howto100m_videos"]
    alike = (
        all(_is_s3d(one, 1 / SUB_CLIP_SECONDS) for one in (corpus, pretrained_on))
        and len(corpus.videos) >= _ENOUGH_VIDEOS * stored["videos"]["coin"]
        and _ENOUGH_VIDEOS * subset <= len(pretrained_on.videos) <= subset / _ENOUGH_VIDEOS
    )
    return dict(stored["recognition"]["coin"]) if alike else {}


def _is_s3d(corpus: Corpus, rate: float) -> bool:
    space = corpus.space
    return (space.encoder.lower(), space.dimension) == (S3D, 512) and math.isclose(space.rate, rate)


def _stored() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("published.toml").read_text("utf-8"))
