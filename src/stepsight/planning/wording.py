"""Evidence for a step from a start or a goal that is given in words."""

from collections.abc import Callable, Sequence

import numpy as np

from stepsight.errors import StepsightError
from stepsight.formats.tables import tidy
from stepsight.types import EXTERNAL, Array, FeatureSpace

_PREFIX = "text:"
_RULED_OUT = -30.0
# Log evidence for each unit of cosine between two texts.
_SHARPNESS = 40.0


def words_in(given: object) -> str | None:
    """The words of a "text:..." argument; None for any other."""
    if not (isinstance(given, str) and given.startswith(_PREFIX)):
        return None
    if words := tidy(given.removeprefix(_PREFIX)):
        return words
    raise StepsightError(f"nothing follows {_PREFIX!r}")


def word_evidence(words: str, steps: Sequence[str], space_of: Callable[[], FeatureSpace]) -> Array:
    """(steps,) in logs. A step's own name settles it; other words go through the text encoder."""
    exact = np.array([step.casefold() == words.casefold() for step in steps])
    if exact.any():
        return np.where(exact, 0.0, _RULED_OUT)
    space = space_of()  # only now, since it may load an encoder
    if space.encoder == EXTERNAL:
        raise StepsightError(
            f"no step is named {words!r}, and external features have no text side "
            "to match other words with"
        )
    from stepsight.encoders.pictures import encoder_for

    query, *vectors = encoder_for(space, repr(words)).embed_texts([words, *steps])
    cosines: Array = np.array(vectors) @ query
    return np.maximum(_SHARPNESS * (cosines - float(cosines.max())), _RULED_OUT)
