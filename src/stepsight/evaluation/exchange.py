"""Scoring someone else's method: windows go out as arrays, and predictions come back."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stepsight.corpus import Corpus
from stepsight.corpus.captions import Captions
from stepsight.errors import StepsightError, UnreadableFileError
from stepsight.evaluation.planning import describe
from stepsight.files import existing, replacing
from stepsight.metrics.distributions import References
from stepsight.metrics.plans import plan_scores
from stepsight.planning.examples import Examples
from stepsight.planning.ranking import rank_by_share
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.protocols.windows import Protocol, protocol_named
from stepsight.types import Array

_WINDOWS_AT_ONCE = 256


def export_windows(
    corpus: Path | str,
    output: Path | str,
    horizon: int,
    *,
    protocol: str = "centred",
    merge_steps: bool | None = None,
    text: bool = False,
) -> dict[str, int]:
    """Write a protocol's windows to an .npz file, and return how many each side has.

    docs/benchmarks.md lists its arrays. `text` adds the caption vectors.
    """
    opened, cut = Corpus.open(corpus), protocol_named(protocol)
    vocabulary, sides = _sides(opened, cut, merge_steps, Captions.of(opened) if text else None)
    arrays: dict[str, Any] = {
        "protocol": cut.name,
        "task_names": vocabulary.tasks,
        "step_names": vocabulary.steps,
        "task_steps": vocabulary.membership,
    }
    for side, examples in sides.items():
        queries = examples.queries(horizon)
        names = np.array([video.name for video in examples.labelled.videos], str)
        found = {"start": queries.start.rows, "goal": queries.goal.rows, "task": queries.task}
        found |= {"steps": queries.steps, "video": names[queries.video]}
        if queries.start.text is not None and queries.goal.text is not None:
            found |= {"start_text": queries.start.text, "goal_text": queries.goal.text}
        arrays |= {f"{side}_{name}": array for name, array in found.items()}
    with replacing(Path(output)) as file:
        np.savez(file, **arrays)
    return {side: len(arrays[f"{side}_task"]) for side in sides}


def score_predictions(
    path: Path | str,
    corpus: Path | str,
    *,
    horizons: Sequence[int] = (),
    protocol: str = "centred",
    merge_steps: bool | None = None,
) -> dict[str, Any]:
    """Score plans for the exported test windows, in their order and with their step ids.

    The file holds integers, (windows, T) or (windows, samples, T). With samples, the commonest
    is scored and the distribution metrics are added.
    """
    cut = protocol_named(protocol)
    vocabulary, sides = _sides(Corpus.open(corpus), cut, merge_steps, None)
    labelled, size = sides["test"].labelled, len(vocabulary.steps)
    samples = _read_predictions(existing(path), size)
    horizon = samples.shape[2]
    windows = labelled.windows(horizon)
    if len(windows) != len(samples) or set(horizons) - {horizon}:
        counts = (f"{len(labelled.windows(h))} test windows of {h}" for h in horizons or [horizon])
        raise StepsightError(
            f"{path} has {len(samples)} plans of {horizon} steps, "
            f"but `{cut.name}` has {', '.join(counts)}"
        )
    truth, scored = labelled.step[windows], cut.scored(horizon)
    references, parts = References(truth, size), []
    for first in range(0, len(truth), _WINDOWS_AT_ONCE):
        chosen = slice(first, first + _WINDOWS_AT_ONCE)
        drawn = samples[chosen].astype(np.int64)
        best = rank_by_share(np.zeros_like(drawn[..., 0]), drawn, 1).steps[:, 0]
        parts.append(plan_scores(best[:, :scored], truth[chosen, :scored]))
        if samples.shape[1] > 1:
            parts[-1] |= references.scores(chosen, drawn)
    scores = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    entry = describe(scores, labelled.video[windows[:, 0]], cut) | {"samples": samples.shape[1]}
    return {"protocol": cut.name, "planning": {str(horizon): entry}, "understanding": {}}


def _sides(
    corpus: Corpus, protocol: Protocol, merge_steps: bool | None, captions: Captions | None
) -> tuple[Vocabulary, dict[str, Examples]]:
    split = protocol.split(corpus)
    train, test = corpus.side("train", "val", split=split), corpus.side("test", split=split)
    merged = protocol.merges_texts if merge_steps is None else merge_steps
    vocabulary = Vocabulary(merged).extended(v for v in train if v.steps).extended(test)
    return vocabulary, {
        side: Examples.of(corpus, videos, vocabulary, protocol, captions)
        for side, videos in (("train", train), ("test", test))
    }


def _read_predictions(path: Path, vocabulary_size: int) -> Array:
    try:
        plans = np.load(path, allow_pickle=False)
        if not isinstance(plans, np.ndarray):
            with plans:
                plans = plans["predictions"]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise UnreadableFileError(
            path, "expected an .npy file, or an .npz file with the array 'predictions'"
        ) from error
    if plans.dtype.kind not in "iu" or plans.ndim not in (2, 3) or not plans.size:
        raise UnreadableFileError(
            path,
            f"expected integers, (windows, T) or (windows, samples, T), "
            f"not {plans.dtype} {plans.shape}",
        )
    if not 0 <= plans.min() <= plans.max() < vocabulary_size:
        raise UnreadableFileError(
            path,
            f"step ids run from 0 to {vocabulary_size - 1} under this protocol, "
            f"but it has {plans.min()} to {plans.max()}",
        )
    samples: Array = plans[:, None] if plans.ndim == 2 else plans
    return samples
