"""Training an adapter on pseudo labels."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from stepsight.corpus import Corpus, Video
from stepsight.corpus.subtitles import subtitles_identity
from stepsight.device import device
from stepsight.errors import StepsightError
from stepsight.files import short_hash
from stepsight.graph.construction import graph_videos, segments_of
from stepsight.graph.labels import nrl_names
from stepsight.graph.ranking import incidence
from stepsight.graph.store import BuiltGraph
from stepsight.pretraining.adapter import Adapter, StoredAdapter
from stepsight.pretraining.distant import subtitle_steps
from stepsight.pretraining.objectives import LIGHT_WIDTH, LightHead, PaperHead
from stepsight.pretraining.settings import PretrainSettings
from stepsight.progress import track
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
    """An adapter with a head for each label. `sample` are segment numbers to size the heads by."""

    def __init__(
        self,
        settings: PretrainSettings,
        segments: Array,
        targets: Mapping[str, Targets],
        sample: Array,
    ) -> None:
        super().__init__()
        self.settings, self.segments, self.targets = settings, segments, targets
        dimension, light = segments.shape[1], settings.heads == "light"
        self.adapter = Adapter(settings.shape(dimension))
        if isinstance(self.adapter.whitener, Whitener):
            self.adapter.whitener.fit(torch.from_numpy(segments[sample]))
        self.looks = self._looks() if settings.whiten else None
        self.shared = nn.Linear(dimension, LIGHT_WIDTH) if light else nn.Identity()
        self.heads = nn.ModuleDict()
        for name, positives_of in targets.items():
            positives = positives_of(sample)
            classes, usual = positives.shape[1], positives.nnz / len(sample)
            self.heads[name] = (
                LightHead(classes, usual, settings.negatives)
                if light
                else PaperHead(name, dimension, classes)
            )
        self.to(device())

    def loss(self, step: int) -> Tensor:
        """The sum of the heads' losses on a random batch."""
        chosen = torch.randint(len(self.segments), (self.settings.schedule.batch,)).numpy()
        rows = torch.from_numpy(self.segments[chosen]).to(device())
        rows = self.adapter.whitener(rows).float()
        if self.looks is not None:
            blend = torch.randn(len(rows), len(self.looks), device=device())
            rows = rows + self.settings.scene_noise * (blend @ self.looks)
            rows = rows + self.settings.noise * torch.randn_like(rows)
        features = self.shared(self.adapter.refine(rows))
        losses = [head(features, self.targets[name](chosen)) for name, head in self.heads.items()]
        return torch.stack(losses).sum()

    def _looks(self) -> Tensor:
        """Whitened means of long stretches, scaled so that a normal blend varies as they do."""
        stride = _LOOK_SEGMENTS * (1 + len(self.segments) // (_LOOK_SEGMENTS * _LOOKS))
        starts = range(0, len(self.segments), stride)
        means = np.stack([self.segments[at : at + _LOOK_SEGMENTS].mean(0) for at in starts])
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
    cache: Path,
) -> StoredAdapter:
    """Train on the segments of the graph's videos. `cache` is a folder for text embeddings."""
    videos = graph_videos(corpus, built.inputs.settings)
    identity = adapter_identity(corpus, built, settings, seed)
    if journal.checkpoints:
        journal = replace(journal, checkpoints=journal.checkpoints / identity)
    targets, usable = _targets(corpus, videos, built, settings, cache)
    with _segment_table(corpus, videos, built, usable, cache) as segments:
        sample = np.arange(0, len(segments), 1 + len(segments) // _SAMPLE)
        with seeded(seed, "pretrainer"):
            trainer = Pretrainer(settings, segments, targets, sample)
        length = settings.schedule.length(len(segments))
        stage = journal.stage("adapter")
        run = fit(trainer, trainer.loss, settings.schedule, length=length, seed=seed, journal=stage)
    learnt = sum(parameter.numel() for parameter in trainer.adapter.parameters())
    summary = {
        "labels": list(targets),
        "segments": len(usable),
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
    cache: Path,
) -> tuple[dict[str, Targets], Array]:
    """Each label's targets, and the segments to train on."""
    labels, names = built.labels, []
    for objective in settings.objectives:
        names += nrl_names(settings.hops) if objective == "nrl" else [objective]
    if not labels.video_tasks and (lacking := [name for name in names if name.endswith("videos")]):
        problem = f"{' and '.join(lacking)} needs videos with task names, and there are none"
        if lacking == names:
            raise StepsightError(problem)
        log.warning("%s; going on without", problem)
        names = [name for name in names if name not in lacking]
    usable = np.arange(len(labels.triple_of))
    if "ds" in names:
        steps = subtitle_steps(corpus, videos, built, cache)
        if names == ["ds"]:  # a silent segment would teach only that no step is ever shown
            usable = np.flatnonzero(steps[:, 0] >= 0)

    def positives(name: str, chosen: Array) -> sparse.csr_array:
        if name == "ds":
            return incidence(steps[usable[chosen]], len(built.graph.node_of))
        return labels.targets(name, usable[chosen])

    return {name: partial(positives, name) for name in names}, usable


@contextmanager
def _segment_table(
    corpus: Corpus, videos: Sequence[Video], built: BuiltGraph, usable: Array, folder: Path
) -> Iterator[Array]:
    """The usable segments in a nameless file, since HowTo100M's do not fit in memory."""
    starts = built.graph.segments.starts
    wanted = np.zeros(starts[-1], bool)
    wanted[usable] = True
    parts = segments_of(corpus, videos, built.inputs.settings.segment_seconds)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        for start, part in track(zip(starts, parts), "reading segments", len(videos), "video"):
            file.write(part[wanted[start : start + len(part)]].tobytes())
        file.flush()
        yield np.memmap(file, np.float32, "r", shape=(len(usable), corpus.space.dimension))
