"""The stored videos, features, labels, splits and captions."""

from stepsight.corpus.store import Corpus, Video

__all__ = ["Corpus", "Video"]
