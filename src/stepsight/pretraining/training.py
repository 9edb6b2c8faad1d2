"""Training an adapter on pseudo labels."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from stepsight.corpus import Corpus, Video
from stepsight.corpus.subtitles import subtitles_identity
from stepsight.device import device
from stepsight.errors import StepsightError
from stepsight.files import short_hash
from stepsight.graph.labels import nrl_names
from stepsight.graph.material import graph_videos
from stepsight.graph.ranking import incidence
from stepsight.graph.store import BuiltGraph
from stepsight.pretraining.adapter import Adapter, StoredAdapter
from stepsight.pretraining.distant import subtitle_steps
from stepsight.pretraining.objectives import LIGHT_WIDTH, LightHead, PaperHead
from stepsight.pretraining.settings import PretrainSettings
from stepsight.pretraining.stream import Pool, SegmentStream
from stepsight.training import processes
from stepsight.training.journal import Journal
from stepsight.training.loop import fit, seeded
from stepsight.types import Array
from stepsight.whitening import Whitener

log = logging.getLogger(__name__)

# From segment numbers to their (segments, classes) positives.
Targets = Callable[[Array], sparse.csr_array]

_SAMPLE = 20_000
_LOOKS, _LOOK_SEGMENTS = 256, 40


class Pretrainer(nn.Module):
    """An adapter with a head for each label. The first pool fits the whitening and the heads."""

    def __init__(
        self,
        settings: PretrainSettings,
        pool_at: Callable[[int], Pool],
        targets: Mapping[str, Targets],
    ) -> None:
        super().__init__()
        self.settings, self.pool_at, self.targets = settings, pool_at, targets
        segments, numbers = pool_at(1)
        sample = np.arange(0, len(segments), 1 + len(segments) // _SAMPLE)
        dimension, light = segments.shape[1], settings.heads == "light"
        self.adapter = Adapter(settings.shape(dimension))
        if isinstance(self.adapter.whitener, Whitener):
            self.adapter.whitener.fit(torch.from_numpy(segments[sample]))
        self.looks = self._looks(segments) if settings.whiten else None
        self.shared = nn.Linear(dimension, LIGHT_WIDTH) if light else nn.Identity()
        self.heads = nn.ModuleDict()
        for name, positives_of in targets.items():
            positives = positives_of(numbers[sample])
            classes, usual = positives.shape[1], positives.nnz / len(sample)
            self.heads[name] = (
                LightHead(classes, usual, settings.negatives)
                if light
                else PaperHead(name, dimension, classes)
            )
        self.to(device())

    def loss(self, step: int) -> Tensor:
        """The sum of the heads' losses on this process's share of a random batch."""
        settings, pool = self.settings, self.pool_at(step)
        size = settings.schedule.batch
        share = processes.share(size)
        chosen = torch.randint(len(pool.rows), (size,))[share].numpy()
        rows = self.adapter.whitener(torch.from_numpy(pool.rows[chosen]).to(device())).float()
        if self.looks is not None:
            blend = torch.randn(size, len(self.looks), device=device())[share]
            noise = torch.randn(size, rows.shape[1], device=device())[share]
            rows = rows + settings.scene_noise * (blend @ self.looks) + settings.noise * noise
        features, numbers = self.shared(self.adapter.refine(rows)), pool.numbers[chosen]
        losses = [head(features, self.targets[name](numbers)) for name, head in self.heads.items()]
        return torch.stack(losses).sum()

    def _looks(self, segments: Array) -> Tensor:
        """Whitened means of long stretches, scaled so that a normal blend varies as they do."""
        stride = _LOOK_SEGMENTS * (1 + len(segments) // (_LOOK_SEGMENTS * _LOOKS))
        starts = range(0, len(segments), stride)
        means = np.stack([segments[at : at + _LOOK_SEGMENTS].mean(0) for at in starts])
        looks: Tensor = self.adapter.whitener(torch.from_numpy(means)) / len(means) ** 0.5
        return looks.to(device())


def adapter_identity(
    corpus: Corpus, built: BuiltGraph, settings: PretrainSettings, seed: int
) -> str:
    """A hash of everything that an adapter depends on."""
    subtitles = subtitles_identity(corpus) if "ds" in settings.objectives else None
    return short_hash((built.identity, settings, seed, subtitles))


def train_adapter(
    corpus: Corpus,
    built: BuiltGraph,
    settings: PretrainSettings,
    *,
    seed: int,
    journal: Journal,
) -> StoredAdapter:
    """Train on the segments of the graph's videos."""
    videos = graph_videos(corpus, built.inputs.settings)
    identity = adapter_identity(corpus, built, settings, seed)
    stage = journal.of_work(identity).stage("adapter")
    targets, usable = _targets(corpus, videos, built, settings)
    stream = SegmentStream(corpus, videos, built, usable, settings, seed)
    with seeded(seed, "pretrainer"):
        trainer = Pretrainer(settings, stream.pool_at, targets)
    run = fit(
        trainer, trainer.loss, settings.schedule, length=stream.steps, seed=seed, journal=stage
    )
    learnt = sum(parameter.numel() for parameter in trainer.adapter.parameters())
    summary = {
        "labels": list(targets),
        "segments": stream.segments,
        "steps": run.step,
        "adapter_parameters": learnt,
        "head_parameters": sum(parameter.numel() for parameter in trainer.parameters()) - learnt,
        "losses": [point["loss"] for point in run.curve],
    }
    seen = frozenset(video.fingerprint for video in videos)
    module = trainer.adapter.requires_grad_(False)
    return StoredAdapter(module, seen, frozenset(built.labelled_from), identity, summary)


def _targets(
    corpus: Corpus,
    videos: Sequence[Video],
    built: BuiltGraph,
    settings: PretrainSettings,
) -> tuple[dict[str, Targets], Array]:
    """Each label's targets, and a mark on each segment to train on."""
    labels, names = built.labels, []
    for objective in settings.objectives:
        names += nrl_names(settings.hops) if objective == "nrl" else [objective]
    if not labels.video_tasks and (lacking := [name for name in names if name.endswith("videos")]):
        problem = f"{' and '.join(lacking)} needs videos with task names, and there are none"
        if lacking == names:
            raise StepsightError(problem)
        log.warning("%s; going on without", problem)
        names = [name for name in names if name not in lacking]
    usable = np.ones(len(labels.triple_of), bool)
    if "ds" in names:
        steps = subtitle_steps(corpus, videos, built)
        if names == ["ds"]:  # a silent segment would teach only that no step is ever shown
            usable = steps[:, 0] >= 0

    def positives(name: str, chosen: Array) -> sparse.csr_array:
        if name == "ds":
            return incidence(steps[chosen], len(built.graph.node_of))
        return labels.targets(name, chosen)

    return {name: partial(positives, name) for name in names}, usable
