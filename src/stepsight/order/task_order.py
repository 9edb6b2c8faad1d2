"""How the steps of one task follow each other."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from stepsight.types import Array, Procedure

Steps = tuple[int, ...]

# What stood near a step hints at what could follow it: weights by distance, ahead and behind.
_AHEAD, _BEHIND, _FADE = 1.0, 0.4, 0.5
_REACH = 6
# The hints weigh as much as this many observed transitions; this share of them goes to any step.
_HINT_WEIGHT, _ANY_STEP = 4.0, 0.1
# An order is a rule if it was never broken, or is at least this likely to be kept.
_RULE_SHARE = 0.85
_WRITTEN_ORDERS = 8
# So many sequences are imagined, and together they weigh as much as so many seen ones.
_IMAGINED, _IMAGINED_WEIGHT = 256, 24.0
# The power on the odds from what a walk has done and has yet to do; they overlap, so it is below 1.
_MEMORY = 0.5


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
    def successions(self) -> Counter[tuple[int, int]]:
        """How often each step was directly followed by each other, with no smoothing."""
        return Counter(pair for sequence in self.sequences for pair in pairwise(sequence))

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
            kept: Array = (before > 0) & ((before.T == 0) | (self.precedes >= _RULE_SHARE))
            return kept
        return _closure(self.size, self.stated)

    @cached_property
    def imagined(self) -> tuple[Steps, ...]:
        """Many more sequences like those seen, drawn by a walk that remembers what it has done.

        Transitions alone would let two steps that come in either order follow each other forever.
        """
        chance, size = np.random.default_rng(0), self.size
        others = 1 - np.eye(size)
        too_late = others * np.log(2 * self.precedes).clip(max=0)  # [done, next]
        too_soon = others * np.log(2 * (1 - self.precedes)).clip(max=0)  # [pending, next]
        current, done = np.full(_IMAGINED, size), np.zeros((_IMAGINED, size))
        ended, walked = np.zeros(_IMAGINED, bool), list[Array]()
        while not ended.all() and len(walked) < 2 * size:
            still_due = np.vstack([(2 * self.precedes).clip(max=1), np.ones(size)])[current]
            pending = (1 - done) * self.presence * still_due
            odds = np.exp(_MEMORY * (done @ too_late + pending @ too_soon))
            odds *= np.where(done, self.repeats, 1)
            stopping = np.exp(_MEMORY * pending @ np.log(2 * (1 - self.presence)).clip(max=0))
            shares = (self.transitions[current] * np.column_stack([odds, stopping])).cumsum(1)
            current = (shares < chance.random((_IMAGINED, 1)) * shares[:, -1:]).sum(1)
            ended |= current == size
            done[~ended, current[~ended]] = 1
            walked.append(np.where(ended, size, current))
        walks = (tuple(walk[walk < size].tolist()) for walk in np.array(walked).T)
        return tuple(filter(None, walks))

    def windows(self, horizon: int, *, padded: bool = False) -> dict[Steps, float]:
        """How often each run of `horizon` steps comes, in the seen and the imagined sequences.

        `padded` repeats a short sequence's first step in front, as the `pdpp` protocol does.
        """
        weights: dict[Steps, float] = defaultdict(float)
        for sequences, each in (
            (self.sequences, 1.0),
            (self.imagined, _IMAGINED_WEIGHT / _IMAGINED),
        ):
            for sequence, times in Counter(sequences).items():
                steps = sequence[:1] * padded * (horizon - len(sequence)) + sequence
                for first in range(len(steps) - horizon + 1):
                    weights[steps[first : first + horizon]] += times * each
        return weights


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
