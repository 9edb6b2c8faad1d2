"""Reading recordings with no training: written steps, matched through the encoder's text side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from stepsight.appearance.statistics import unit_rows
from stepsight.calibration import softmax
from stepsight.order import TaskOrder
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.types import Array
from stepsight.understanding.chain import PHASES, StepChain
from stepsight.understanding.reading import Reading
from stepsight.understanding.tuning import Tuning

if TYPE_CHECKING:
    from stepsight.encoders.pictures import PictureEncoder

# Logits mean little alone, so rows are also matched with texts of other everyday doings.
_DECOYS = (
    *("a person talking to the camera", "a title screen", "an empty room", "a street"),
    *("repairing a machine", "working at a computer", "playing a sport", "gardening"),
    *("cooking food", "cleaning", "sewing clothes", "building furniture", "styling hair"),
    *("washing hands", "playing an instrument", "looking after an animal", "painting a picture"),
)
# With more written steps than this, tasks are first shortlisted by their titles.
_MOST_STEPS, _SHORTLIST = 800, 24
# A step's rows together count as this many independent looks at it.
_LOOKS = 2.0
# Some texts match every frame of a video better than others do; this share of that is removed.
_CENTRING = 0.5
# Background scores this far below the best decoy; a procedure that does is of another task.
_BACKGROUND_MARGIN, _UNKNOWN_MARGIN = 4.0, 2.0
_TUNING = Tuning(confidence=(0.0, 0.5, 1.5), missing=(0.0, 1.0, 0.0), missing_from=0.6)


@dataclass(frozen=True)
class WrittenReader:
    """The tasks of `vocabulary` as their procedures state them."""

    encoder: "PictureEncoder"
    vocabulary: Vocabulary
    orders: Sequence[TaskOrder]
    rate: float

    def logits(self, rows: Array, texts: Sequence[str]) -> Array:
        """(rows, texts): how well each row shows each text."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors.update(zip(new, self.encoder.embed_texts(new)))
        vectors = np.array([self._vectors[text] for text in texts])
        logits: Array = self.encoder.match_scale * (unit_rows(rows).numpy() @ vectors.T)
        return logits

    def candidates(self, rows: Array) -> list[int]:
        """The tasks worth matching step by step."""
        names = self.vocabulary
        if len(names.cell_step) <= _MOST_STEPS:
            return list(range(len(names.tasks)))
        best: list[int] = np.argsort(-self.logits(rows, names.tasks).mean(0))[:_SHORTLIST].tolist()
        return best

    def read(self, rows: Array, *, whole: bool) -> list[Reading]:
        """The reading as the task that fits best."""
        names, tasks = self.vocabulary, self.candidates(rows)
        matches = [self.logits(rows, names.texts(task)) for task in tasks]
        # The best of many texts is higher by chance alone.
        fits = np.array([match.max(1).mean() - 0.5 * np.log(match.shape[1]) for match in matches])
        best = int(fits.argmax())
        task, match, decoys = tasks[best], matches[best], self.logits(rows, _DECOYS).max(1)
        known = bool(np.quantile(match.max(1) - decoys, 0.75) > -_UNKNOWN_MARGIN)

        scores = np.column_stack([match, decoys - _BACKGROUND_MARGIN])
        scores[:, :-1] -= _CENTRING * whole * (match.mean(0) - match.mean())
        size = match.shape[1]
        duration = max(len(rows) / (size if whole else (size + 1) / 2), 1.0)
        chain = StepChain(self.orders[task], np.full(size, duration), 0.3, duration / 3)
        phases = np.repeat(scores * _LOOKS / duration, [PHASES] * size + [1], axis=1)
        decoding, share = chain.decode(phases, whole=whole), float(softmax(2 * fits)[best])
        return [
            Reading(
                names.tasks[task],
                names.texts(task),
                self.orders[task],
                decoding,
                share,
                known,
                self.rate,
                _TUNING,
            )
        ]

    def fits(self, rows: Array, texts: Sequence[str]) -> bool:
        """Whether some row shows one of the texts about as well as it shows anything."""
        return bool(
            (self.logits(rows, texts).max(1) - self.logits(rows, _DECOYS).max(1)).max()
            > -_UNKNOWN_MARGIN
        )

    @cached_property
    def _vectors(self) -> dict[str, Array]:
        return {}
