"""How the steps of one task follow each other."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepsight.types import Array, Procedure

Steps = tuple[int, ...]

# What stood near a step hints at what could follow it: weights by distance, ahead and behind.
_AHEAD, _BEHIND, _FADE = 1.0, 0.4, 0.5
_REACH = 6
# The hints weigh as much as this many observed transitions; this share of them goes to any step.
_HINT_WEIGHT, _ANY_STEP = 4.0, 0.1
# An order is a rule once it was kept in this share of the videos that have both steps.
_RULE_SHARE = 0.8
_WRITTEN_ORDERS = 8


@dataclass(frozen=True)
class TaskOrder:
    """Everything is derived from `sequences`, the orders in which the `size` steps were done.

    With a written procedure, `listed` holds its steps and `stated` its pairs (a, b) where a must
    precede b. Without one, both are learnt from the sequences.
    """

    size: int
    sequences: tuple[Steps, ...]
    listed: Steps = ()
    stated: tuple[tuple[int, int], ...] = ()

    def following(self, procedure: Procedure, texts: Sequence[str]) -> "TaskOrder":
        """This order under a written procedure's rules. `texts` name this order's steps.

        The procedure counts as a few more sequences. Its steps that `texts` lacks are passed over.
        """
        slots = {text.casefold(): slot for slot, text in enumerate(texts)}
        own = [slots.get(step.casefold()) for step in procedure.steps]
        count = len(own)
        before = procedure.before
        if before is None:
            before = tuple((at, at + 1) for at in range(count - 1))
        orders = (_linear_extension(count, before, seed) for seed in range(_WRITTEN_ORDERS))
        written = [tuple(slot for at in order if (slot := own[at]) is not None) for order in orders]
        # Rules concern the first time that a step is done, so its repeats are bound by none.
        firsts = {own.index(slot): slot for slot in own if slot is not None}
        closed = _closure(count, before)
        stated = [(firsts[a], firsts[b]) for a in firsts for b in firsts if closed[a, b]]
        return TaskOrder(
            self.size, (*self.sequences, *written), tuple(firsts.values()), tuple(stated)
        )

    @cached_property
    def transitions(self) -> Array:
        """(size + 1, size + 1): P(next | current). Index `size` is the beginning and the end."""
        edge = self.size
        counts, hints = np.zeros((2, edge + 1, edge + 1))
        for sequence, times in Counter(self.sequences).items():
            path = np.array([edge, *sequence, edge])
            np.add.at(counts, (path[:-1], path[1:]), times)
            for gap in range(1, min(_REACH, len(path) - 1)):
                weight = times * _FADE ** (gap - 1)
                np.add.at(hints, (path[:-gap], path[gap:]), _AHEAD * weight)
                np.add.at(hints, (path[1 + gap : -1], path[1 : -1 - gap]), _BEHIND * weight)
        anywhere = 1 - 0.8 * np.eye(edge + 1)
        anywhere[edge, edge] = 0
        prior = _normalised(_normalised(hints) + _ANY_STEP * _normalised(anywhere))
        return _normalised(counts + _HINT_WEIGHT * prior)

    @cached_property
    def counts(self) -> Array:
        """(sequences, size): how often each step was done in each."""
        counted = [np.bincount(sequence, minlength=self.size) for sequence in self.sequences]
        return np.array(counted).reshape(-1, self.size)

    @cached_property
    def presence(self) -> Array:
        """(size,): the probability that a step is done at all."""
        present = self.counts > 0
        usual = (present.sum() + 0.9 * self.size) / (present.size + self.size)
        shares: Array = (present.sum(0) + 2 * usual) / (len(present) + 2)
        return shares

    @cached_property
    def repeats(self) -> Array:
        """(size,): the probability that a step which was done is done once more."""
        again = (self.counts - 1).clip(0).sum(0)
        shares: Array = (again + 0.05) / (self.counts.sum(0) + 1)
        return shares

    @cached_property
    def expected(self) -> Array:
        """(size,): the steps whose absence is a finding: written ones, or those mostly done."""
        if self.listed:
            return np.isin(np.arange(self.size), self.listed)
        mostly: Array = 2 * (self.counts > 0).sum(0) > len(self.sequences)
        return mostly

    @cached_property
    def _first_before(self) -> Array:
        """(size, size): in how many sequences a was first done before b was."""
        before = np.zeros((self.size, self.size))
        for sequence, times in Counter(self.sequences).items():
            firsts = list(dict.fromkeys(sequence))
            before[np.ix_(firsts, firsts)] += times * np.triu(np.ones((len(firsts),) * 2), 1)
        return before

    @cached_property
    def precedes(self) -> Array:
        """(size, size): the probability that a comes before b, if both are done."""
        before = self._first_before
        shares: Array = (before + 0.5) / (before + before.T + 1)
        return shares

    @cached_property
    def rules(self) -> Array:
        """(size, size): whether a must come before b."""
        if not self.listed:
            before = self._first_before
            kept: Array = (before > 0) & (before >= _RULE_SHARE * (before + before.T))
            return kept
        return _closure(self.size, self.stated)

    def windows(self, horizon: int, *, padded: bool = False) -> Counter[Steps]:
        """How often each run of `horizon` steps was seen; `padded` as in the `pdpp` protocol."""
        sequences = (one[:1] * padded * (horizon - len(one)) + one for one in self.sequences)
        return Counter(
            sequence[first : first + horizon]
            for sequence in sequences
            for first in range(len(sequence) - horizon + 1)
        )


def _closure(size: int, pairs: Sequence[tuple[int, int]]) -> Array:
    """(size, size): whether a chain of `pairs` leads from a to b."""
    reached = np.zeros((size, size), bool)
    for earlier, later in pairs:
        reached[earlier, later] = True
    for step in range(size):
        reached |= reached[:, step, None] & reached[step]
    return reached


def _normalised(rows: Array) -> Array:
    shares: Array = rows / rows.sum(1, keepdims=True).clip(1e-12)
    return shares


def _linear_extension(size: int, before: Sequence[tuple[int, int]], seed: int) -> Steps:
    """An order that keeps every pair: for seed 0 the nearest to the written one, else any."""
    chance, done = random.Random(seed), dict[int, None]()
    needs = [{a for a, b in before if b == step} for step in range(size)]
    while len(done) < size:
        ready = [step for step in range(size) if step not in done and needs[step] <= done.keys()]
        done[chance.choice(ready) if seed else ready[0]] = None
    return tuple(done)
