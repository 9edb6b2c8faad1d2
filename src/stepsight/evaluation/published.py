"""Published figures, handed out only for the same data set, features and protocol."""

import tomllib
from importlib import resources
from typing import Any

from stepsight.corpus import Corpus
from stepsight.types import DEFAULT_SPLIT

S3D = "s3d"
# Published runs lack a few videos too, so a corpus need not have every one.
_ENOUGH_VIDEOS = 0.97


def published(corpus: Corpus, protocol: str) -> dict[str, dict[str, list[float]]]:
    """Figures by method and metric; empty unless the corpus is what they were measured on.

    Arrays of the right width could be anything, so the user must have named them as S3D's.
    """
    stored: dict[str, Any] = tomllib.loads(
        resources.files(__package__).joinpath("published.toml").read_text("utf-8")
    )
    space = corpus.space
    if corpus.benchmark is None or (space.encoder.lower(), space.dimension, space.rate) != (
        S3D,
        512,
        1,
    ):
        return {}
    listed = sum(DEFAULT_SPLIT in video.splits for video in corpus.videos.values())
    whole = listed >= _ENOUGH_VIDEOS * stored["videos"][corpus.benchmark]
    return dict(stored[corpus.benchmark].get(protocol, {})) if whole else {}
