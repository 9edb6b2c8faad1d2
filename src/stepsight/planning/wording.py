"""Evidence for a step from a start or a goal that is given in words."""

from collections.abc import Sequence

import numpy as np

from stepsight.encoders import DEFAULT_SENTENCE_ENCODER
from stepsight.errors import StepsightError
from stepsight.formats.tables import tidy
from stepsight.types import Array

_PREFIX = "text:"
_RULED_OUT = -30.0
# Log evidence for each unit of cosine between two texts.
_SHARPNESS = 25.0


def words_in(given: object) -> str | None:
    """The words of a "text:..." argument; None for any other."""
    if not (isinstance(given, str) and given.startswith(_PREFIX)):
        return None
    if words := tidy(given.removeprefix(_PREFIX)):
        return words
    raise StepsightError(f"nothing follows {_PREFIX!r}")


def word_evidence(words: str, steps: Sequence[str], *, names_only: bool = False) -> Array:
    """(steps,) in logs. A step's own name settles it; other words are matched by their meaning."""
    exact = np.array([step.casefold() == words.casefold() for step in steps])
    if exact.any():
        return np.where(exact, 0.0, _RULED_OUT)
    if names_only:
        raise StepsightError(f"no step is named {words!r}, and external features have no text side")
    from stepsight.encoders.sentences import sentence_encoder

    query, *vectors = sentence_encoder(DEFAULT_SENTENCE_ENCODER, None).embed([words, *steps])
    cosines: Array = np.array(vectors) @ query
    return np.maximum(_SHARPNESS * (cosines - float(cosines.max())), _RULED_OUT)
