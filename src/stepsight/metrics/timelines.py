"""Scores of a predicted timeline against labels. Segments are compared by their step's text."""

from collections.abc import Sequence

import numpy as np

from stepsight.types import Array, Segment

OVERLAPS = (10, 25, 50)


def right_seconds(predicted: Sequence[Segment], truth: Sequence[Segment], seconds: float) -> Array:
    """For each second: whether any step labelled there is named, or rightly none."""
    times = np.arange(np.ceil(seconds))

    def covered(segments: Sequence[Segment]) -> Array:
        inside = np.zeros(len(times), bool)
        for segment in segments:
            inside[slice(*np.searchsorted(times, [segment.start, segment.end]))] = True
        return inside

    right = ~covered(predicted) & ~covered(truth)
    for step in {segment.step for segment in predicted}:
        ours, theirs = ([one for one in side if one.step == step] for side in (predicted, truth))
        right |= covered(ours) & covered(theirs)
    return right


def edit_score(predicted: Sequence[Segment], truth: Sequence[Segment]) -> float:
    """100, less the edit distance between the two sequences of steps as a share of the longer."""
    distances = list(range(len(truth) + 1))
    for row, ours in enumerate(predicted, 1):
        previous, distances = distances, [row]
        for at, theirs in enumerate(truth):
            swapped = previous[at] + (ours.step != theirs.step)
            distances.append(min(swapped, previous[at + 1] + 1, distances[at] + 1))
    return 100 * (1 - distances[-1] / max(len(predicted), len(truth), 1))


def matched_segments(predicted: Sequence[Segment], truth: Sequence[Segment], overlap: float) -> int:
    """How many predictions cover a label of their step by `overlap` percent IoU (Lea et al., 2017).

    Each label counts once.
    """
    hit = set()
    for ours in predicted:
        overlaps = {
            at: _iou(ours, theirs) for at, theirs in enumerate(truth) if theirs.step == ours.step
        }
        if overlaps and 100 * max(overlaps.values()) >= overlap:
            hit.add(max(overlaps, key=overlaps.__getitem__))
    return len(hit)


def precision_recall(right: int, asserted: int, true: int) -> dict[str, float | None]:
    """In percent; None where there is nothing to divide by."""
    return {
        "precision": 100 * right / asserted if asserted else None,
        "recall": 100 * right / true if true else None,
        "f1": 200 * right / (asserted + true) if asserted + true else None,
    }


def _iou(a: Segment, b: Segment) -> float:
    union = max(a.end, b.end) - min(a.start, b.start)
    return max(min(a.end, b.end) - max(a.start, b.start), 0) / union if union else 1.0
