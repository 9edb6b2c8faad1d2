"""Reading recordings with no training: written steps, matched through the encoder's text side."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from stepsight.appearance.statistics import unit_rows
from stepsight.calibration import softmax
from stepsight.order import TaskOrder
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.types import Array
from stepsight.understanding.chain import PHASES, Decoding, StepChain
from stepsight.understanding.changes import change_points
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
_LOOKS = 1.0
# Cut finer than steps are, since parts can be joined but not split.
_FINENESS = 30.0
# The order is learnt from imagined takes of the procedure, each step skipped with this chance.
_TAKES, _SKIPPED = 12, 0.15
# Some texts match every frame of a video better than others do; this share of that is removed.
_CENTRING = 0.5
# Background scores this far below the best decoy; a procedure that does is of another task.
_BACKGROUND_MARGIN, _UNKNOWN_MARGIN = 7.0, 2.0
# SigLIP's logits also have a meaning of their own: below this, no step is shown.
_LEAST_LOGIT = -6.0
_TUNING = Tuning(confidence=(0.0, 0.5, 1.5), missing=(0.0, 1.0, 0.0, 0.0), missing_from=0.7)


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
        logits: Array = self.encoder.model.match_scale * (unit_rows(rows).numpy() @ vectors.T)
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
        known = self._shown(match.max(1), decoys)

        scores = np.column_stack([match, decoys - _BACKGROUND_MARGIN])
        scores[:, :-1] -= _CENTRING * whole * (match.mean(0) - match.mean())
        order, edges = self.orders[task], change_points(rows, self.rate, _FINENESS)
        decoding, share = _decode(scores, edges, order, whole=whole), float(softmax(2 * fits)[best])
        title, steps = names.tasks[task], names.texts(task)
        return [Reading(title, steps, order, decoding, share, known, self.rate, _TUNING)]

    def fits(self, rows: Array, texts: Sequence[str]) -> bool:
        """Whether the rows seem to show any of the texts."""
        return self._shown(self.logits(rows, texts).max(1), self.logits(rows, _DECOYS).max(1))

    def _shown(self, best: Array, decoys: Array) -> bool:
        """Whether the best text is convincing in a quarter of the rows."""
        bias = self.encoder.model.match_bias
        convincing = (best > decoys - _UNKNOWN_MARGIN) & ((best + bias > _LEAST_LOGIT) | (not bias))
        return bool(convincing.mean() >= 0.25)

    @cached_property
    def _vectors(self) -> dict[str, Array]:
        return {}


def _decode(scores: Array, edges: list[int], order: TaskOrder, *, whole: bool) -> Decoding:
    """Decode part by part, so that a step can change only where the picture does."""
    lengths, size = np.diff(edges), order.size
    steps_shown = min(size if whole else (size + 1) / 2, len(lengths))
    by_part = np.add.reduceat(scores, edges[:-1]) * _LOOKS * steps_shown / len(scores)
    duration = len(lengths) / steps_shown
    chain = StepChain(_with_skips(order), np.full(size, duration), 0.2, duration / 3)
    decoding = chain.decode(np.repeat(by_part, [PHASES] * size + [1], axis=1), whole=whole)
    return replace(decoding, occupancy=np.repeat(decoding.occupancy, lengths, axis=0))


def _with_skips(order: TaskOrder) -> TaskOrder:
    """People skip a written step far more often than they go back to one."""
    chance = random.Random(0)
    takes = [
        tuple(step for step in one if chance.random() > _SKIPPED)
        for one in order.sequences * _TAKES
    ]
    return replace(order, sequences=tuple(filter(None, takes)))
