"""Task recognition, step recognition and step forecasting from a clip's segments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stepsight.corpus import Corpus, Video
from stepsight.device import device
from stepsight.errors import StepsightError
from stepsight.protocols.clips import PROBLEMS, Problem, Span, clips_of, cut, shortened
from stepsight.protocols.segments import rows_per_segment
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.training.journal import Journal
from stepsight.training.loop import fit, seeded
from stepsight.types import Array
from stepsight.understanding.head_networks import Head, MeanHead, TransformerHead
from stepsight.understanding.head_settings import HeadSettings

_BATCH = 256
_FITTED_SEGMENTS = 20_000
_SHRINKAGE = 3.0


@dataclass(frozen=True)
class Samples:
    """One problem's clips as rows of a bank of segments. Row 0 of the bank pads."""

    members: Tensor
    lengths: Tensor
    answers: Tensor
    video: Array

    def __len__(self) -> int:
        return len(self.answers)

    def segments(self, bank: Tensor, chosen: Tensor | slice) -> Tensor:
        return functional.embedding(self.members[chosen, : int(self.lengths[chosen].max())], bank)


@dataclass(frozen=True)
class ClipSet:
    """The samples of some videos. A segment that several clips share is held once."""

    bank: Tensor
    samples: dict[Problem, Samples]

    @classmethod
    def of(
        cls, corpus: Corpus, videos: Sequence[Video], vocabulary: Vocabulary, settings: HeadSettings
    ) -> "ClipSet":
        rate, parts = corpus.space.rate, [np.zeros((1, corpus.space.dimension), np.float32)]
        found: dict[Problem, list[tuple[Tensor, int, int]]] = {name: [] for name in PROBLEMS}
        stored = 1
        for number, video in enumerate(videos):
            size = rows_per_segment(settings.segment_seconds, rate, video)
            places: dict[Span, int] = {}
            for clip in clips_of(video, vocabulary, rate, size, on_grid=settings.cut == "paper"):
                rows = [places.setdefault(span, stored + len(places)) for span in clip.spans]
                found[clip.problem].append((torch.tensor(rows), clip.answer, number))
            if places:
                parts.append(_means(corpus.features(video), list(places)))
                stored += len(places)
        samples = {problem: _packed(clips) for problem, clips in found.items() if clips}
        return cls(torch.from_numpy(np.concatenate(parts)).to(device()), samples)

    @torch.no_grad()
    def through(self, module: nn.Module | None) -> "ClipSet":
        """The same clips with `module` applied to each segment."""
        if module is None:
            return self
        bank = torch.cat([module(block) for block in self.bank.split(16384)]).float()
        bank[0] = 0
        return replace(self, bank=bank)


def _means(rows: Array, spans: list[Span]) -> Array:
    rows = np.asarray(rows, np.float32)
    return np.stack([rows[first:end].mean(0) for first, end in spans])


def _packed(clips: list[tuple[Tensor, int, int]]) -> Samples:
    members, answers, video = zip(*clips)
    padded = nn.utils.rnn.pad_sequence(list(members), batch_first=True).to(device())
    classes = torch.tensor(answers, device=device())
    return Samples(padded, (padded > 0).sum(1), classes, np.array(video))


class Projection(nn.Module):
    """Onto the main directions of the segments, partly whitened, at a mean variance of 1."""

    mean: Tensor
    matrix: Tensor

    def __init__(self, dimension: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(dimension))
        self.register_buffer("matrix", torch.eye(dimension, width))

    def fit(self, segments: Tensor) -> None:
        segments = segments[:: 1 + len(segments) // _FITTED_SEGMENTS]
        self.mean.copy_(segments.mean(0))
        centred, width = segments - self.mean, self.matrix.shape[1]
        covariance = (centred.T @ centred / len(centred)).cpu()  # Apple GPUs lack eigh
        variances, directions = torch.linalg.eigh(covariance)
        kept = variances[-width:].clamp(min=0)
        gains = 1 / (kept + _SHRINKAGE * variances.mean() + 1e-12)
        scales = (gains / (kept * gains).mean().clamp(min=1e-6)).sqrt()
        self.matrix.copy_(directions[:, -width:] * scales)

    def forward(self, segments: Tensor) -> Tensor:
        return (segments - self.mean) @ self.matrix


class Recognisers(nn.Module):
    """One head for each of the three problems. `rows` are (rows, dimension) at `rate` a second."""

    segment_seconds: Tensor

    def __init__(self, settings: HeadSettings, vocabulary: Vocabulary, dimension: int) -> None:
        super().__init__()
        self.settings, self.vocabulary = settings, vocabulary
        self.width = min(settings.width, dimension) or dimension
        self.projection = Projection(dimension, self.width) if settings.width else None
        self.register_buffer("segment_seconds", torch.tensor(settings.segment_seconds))
        self.heads = nn.ModuleDict({problem: self.new_head(problem) for problem in PROBLEMS})
        self.to(device())

    def classes(self, problem: Problem) -> int:
        about_tasks = problem == "task_recognition"
        return len(self.vocabulary.tasks if about_tasks else self.vocabulary.steps)

    def new_head(self, problem: Problem) -> Head:
        settings = self.settings
        hidden = settings.task_hidden if problem == "task_recognition" else settings.step_hidden
        network = MeanHead if settings.head == "mlp" else TransformerHead
        return network(settings, self.width, hidden, self.classes(problem)).to(device())

    def step_probabilities(
        self, rows: Array, rate: float, adapter: nn.Module | None = None
    ) -> Array:
        """Over the vocabulary's steps, for a clip of one step."""
        return self._probabilities("step_recognition", rows, rate, adapter)

    def next_probabilities(
        self, rows: Array, rate: float, adapter: nn.Module | None = None
    ) -> Array:
        """Over the vocabulary's steps, for the one that follows the rows."""
        return self._probabilities("step_forecasting", rows, rate, adapter)

    @torch.no_grad()
    def hits(self, problem: Problem, projected: ClipSet) -> Array:
        """100 for each sample that the head gets right, and 0 for the others."""
        samples, head = projected.samples[problem], self.heads[problem]
        batches = [slice(at, at + _BATCH) for at in range(0, len(samples), _BATCH)]
        guesses = [
            head(samples.segments(projected.bank, batch), samples.lengths[batch]).argmax(1)
            for batch in batches
        ]
        return np.where((torch.cat(guesses) == samples.answers).cpu().numpy(), 100.0, 0.0)

    @torch.no_grad()
    def _probabilities(
        self, problem: Problem, rows: Array, rate: float, adapter: nn.Module | None
    ) -> Array:
        if not len(rows):
            raise StepsightError("the clip has no feature rows")
        size = rows_per_segment(float(self.segment_seconds), rate)
        spans = shortened(cut(0, len(rows), size), problem)
        segments = torch.from_numpy(_means(rows, spans)).to(device())
        for stage in (adapter, self.projection):
            segments = segments if stage is None else stage(segments)
        logits = self.heads[problem](segments[None], torch.tensor([len(spans)], device=device()))
        found: Array = logits[0].cpu().double().softmax(0)[: self.classes(problem)].numpy()
        return found


def train_recognisers(
    recognisers: Recognisers,
    corpus: Corpus,
    learnt: Sequence[Video],
    held: Sequence[Video],
    *,
    seed: int,
    journal: Journal,
    adapter: nn.Module | None = None,
) -> dict[str, float]:
    """Train the three heads on `learnt`, and return each one's accuracy on `held`, in percent."""
    settings, vocabulary = recognisers.settings, recognisers.vocabulary
    if all(video.kind == "stills" for video in learnt):
        recognisers.segment_seconds.fill_(0)
    taught = ClipSet.of(corpus, learnt, vocabulary, settings).through(adapter)
    checked = ClipSet.of(corpus, held, vocabulary.extended(held), settings).through(adapter)
    return train_on_clips(recognisers, taught, checked, seed, journal)


def train_on_clips(
    recognisers: Recognisers, taught: ClipSet, checked: ClipSet, seed: int, journal: Journal
) -> dict[str, float]:
    """`train_recognisers` on clips that are already cut and adapted."""
    if not taught.samples:
        raise StepsightError("no training video has a task to learn from")
    if recognisers.projection is not None:
        recognisers.projection.fit(taught.bank[1:])
    taught, checked = (clips.through(recognisers.projection) for clips in (taught, checked))
    for problem in PROBLEMS:
        with seeded(seed, problem):
            recognisers.heads[problem] = head = recognisers.new_head(problem)
        if problem in taught.samples:
            _train_head(recognisers, problem, taught, checked, seed, journal.stage(problem))
        else:  # with nothing to learn from, every answer is as likely
            for parameter in head.classifier.parameters():
                nn.init.zeros_(parameter)
    recognisers.eval()
    return {name: float(recognisers.hits(name, checked).mean()) for name in checked.samples}


def _train_head(
    recognisers: Recognisers,
    problem: Problem,
    taught: ClipSet,
    checked: ClipSet,
    seed: int,
    journal: Journal,
) -> None:
    settings, head = recognisers.settings, recognisers.heads[problem]
    samples, sums = taught.samples[problem], None
    if isinstance(head, MeanHead):
        sums = functional.embedding_bag(samples.members, taught.bank, mode="sum", padding_idx=0)

    def loss(step: int) -> Tensor:
        chosen = torch.randint(len(samples), (settings.schedule.batch,), device=device())
        segments = samples.segments(taught.bank, chosen) if sums is None else sums[chosen, None]
        # Another room shifts all segments of a clip alike.
        shift = settings.noise * torch.randn(len(chosen), recognisers.width, device=device())
        logits = head(segments, samples.lengths[chosen], shift)
        return functional.cross_entropy(logits.float(), samples.answers[chosen])

    def validate() -> dict[str, float]:
        return {"accuracy": float(recognisers.hits(problem, checked).mean())}

    choosing = settings.keep == "best" and problem in checked.samples
    fit(
        head,
        loss,
        settings.schedule,
        length=settings.schedule.length(len(samples)),
        seed=seed,
        journal=journal,
        validate=validate if choosing else None,
    )
