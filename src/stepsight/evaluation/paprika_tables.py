"""The experiments of Zhou et al. (2023): pre-training methods by three tasks and two heads."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from stepsight.corpus import Corpus, Video
from stepsight.corpus.labels import shuffled_key
from stepsight.corpus.subtitles import has_subtitles, subtitles_identity
from stepsight.evaluation.plots import plot_matrix
from stepsight.evaluation.published import published_recognition
from stepsight.evaluation.recognition import score_clips
from stepsight.evaluation.runs import Runs
from stepsight.evaluation.tables import Cell, NotPossibleError, ResultTable
from stepsight.graph.construction import construct
from stepsight.graph.material import graph_videos, identity_of
from stepsight.graph.store import BuiltGraph, GraphInputs
from stepsight.pretraining.settings import PretrainSettings
from stepsight.pretraining.training import train_adapter
from stepsight.protocols.clips import recognition_split
from stepsight.protocols.folds import hold_out
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.recipes import TrainSettings
from stepsight.training.journal import Journal
from stepsight.types import Procedure
from stepsight.understanding.heads import ClipSet, Recognisers, train_on_clips

# Changes to the pre-training settings; None for no adapter.
Method = Mapping[str, Any] | None

_ALL_FOUR = {"objectives": ["vnm", "vtm", "tcl-articles", "nrl"], "hops": 1}
METHODS: dict[str, Method] = {
    "No adapter": None,
    "DS": {"objectives": ["ds"]},
    "VSM": {"objectives": ["vsm"]},
    "VNM": {"objectives": ["vnm"]},
    "VTM (articles)": {"objectives": ["vtm-articles"]},
    "VTM (videos)": {"objectives": ["vtm-videos"]},
    "VTM (both)": {"objectives": ["vtm"]},
    "TCL (articles)": {"objectives": ["tcl-articles"]},
    "TCL (videos)": {"objectives": ["tcl-videos"]},
    "TCL (both)": {"objectives": ["tcl"]},
    "NRL (1 hop)": {"objectives": ["nrl"], "hops": 1},
    "NRL (2 hops)": {"objectives": ["nrl"], "hops": 2},
    "All four": _ALL_FOUR,
}
_ONE_OF_EACH = (
    *("No adapter", "DS", "VSM", "VNM"),
    *("VTM (both)", "TCL (articles)", "NRL (1 hop)", "All four"),
)
_HEADS = {"transformer": "Transformer", "mlp": "MLP"}
_PROBLEMS = {"step_forecasting": "SF", "step_recognition": "SR", "task_recognition": "TR"}
FEW_LABELLED = 2


@dataclass(frozen=True)
class Trial:
    """One choice of labelled videos: what pre-training may see, and the heads' clips."""

    study: "PaprikaStudy"
    learnt: Sequence[Video]
    held: Sequence[Video]

    @cached_property
    def corpus(self) -> Corpus:
        """The pre-training videos, of which only `learnt` keep their labels."""
        own, source = self.study.corpus, self.study.pretraining_corpus
        tested = {video.fingerprint for video in self.study.tested}
        known = {video.name for video in self.learnt}
        videos = {
            name: video if source or name in known else replace(video, task=None, steps=())
            for name, video in (source or own).videos.items()
            if video.fingerprint not in tested
        }
        return replace(source or own, videos=videos)

    @cached_property
    def inputs(self) -> GraphInputs:
        given = self.study.inputs
        changes = {"spare_validation": False, "hops": max(2, given.settings.hops)}
        procedures = given.procedures or procedures_of(self.learnt)
        return replace(given, procedures=procedures, settings=given.settings.changed(changes))

    @cached_property
    def videos(self) -> list[Video]:
        return graph_videos(self.corpus, self.inputs.settings)

    @cached_property
    def identity(self) -> str:
        return identity_of(self.corpus, self.videos, self.inputs)

    @cached_property
    def built(self) -> BuiltGraph:
        return construct(self.corpus, self.inputs)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.study.corpus.benchmark == "crosstask").extended(self.learnt)

    @cached_property
    def clips(self) -> list[ClipSet]:
        study = self.study
        return [
            ClipSet.of(study.corpus, videos, self.vocabulary.extended(videos), study.base.heads)
            for videos in (self.learnt, self.held, study.tested)
        ]

    def run(self, settings: PretrainSettings | None, seed: int, journal: Journal) -> dict[str, Any]:
        """Pre-train, then train and score each kind of head."""
        study, adapter = self.study, None
        if settings:
            adapter = train_adapter(
                self.corpus, self.built, settings, seed=seed, journal=journal
            ).module
        taught, checked, tested = (clips.through(adapter) for clips in self.clips)
        figures = {}
        for head in _HEADS:
            kind = study.base.heads.changed({"head": head})
            recognisers = Recognisers(kind, self.vocabulary, study.corpus.space.dimension)
            train_on_clips(recognisers, taught, checked, seed, journal.stage(head))
            figures[head] = score_clips(recognisers, tested)
        return figures


@dataclass(frozen=True)
class PaprikaStudy:
    """Scores pre-training methods on `corpus`. `inputs` with no procedures takes the labels'."""

    corpus: Corpus
    base: TrainSettings
    inputs: GraphInputs
    seeds: int
    runs: Runs
    plots: Path
    pretraining_corpus: Corpus | None = None
    _trials: dict[object, Trial] = field(default_factory=dict)

    @cached_property
    def tested(self) -> list[Video]:
        return self.corpus.side("test", split=recognition_split(self.corpus))

    def main(self) -> ResultTable:
        """Table 1."""
        return self._table("paprika", "Pre-training methods", METHODS)

    def matrix(self) -> ResultTable:
        """Figure 3."""
        main = self.main()
        table = ResultTable("paprika-matrix", "How often a row's method is ahead", main.protocol)
        table.notes.append("The share of settings in which it is at least as good as the column's.")
        means = {row: [main.cells[row, one].mean or 0 for one in main.columns] for row in main.rows}
        shares = [
            [statistics.fmean(a >= b for a, b in zip(own, other)) for other in means.values()]
            for own in means.values()
        ]
        for row, line in zip(means, shares):
            table.cells |= {(row, column): Cell((share,)) for column, share in zip(means, line)}
        plot_matrix(self.plots / "paprika-matrix.png", table.title, list(means), shares)
        return table

    def objectives(self) -> ResultTable:
        rows = {name: METHODS[name] for name in _ONE_OF_EACH}
        return self._table("paprika-objectives", "Objectives, all training videos labelled", rows)

    def few_labels(self) -> ResultTable:
        rows = {name: METHODS[name] for name in _ONE_OF_EACH}
        title = f"Objectives, {FEW_LABELLED} training videos of each task labelled"
        table = self._table("paprika-few", title, rows, FEW_LABELLED)
        table.notes.append("Each seed draws its own; the others keep neither task nor steps.")
        return table

    def head_sizes(self) -> ResultTable:
        rows = {
            f"All four, {kind} heads": _ALL_FOUR | {"heads": kind} for kind in ("light", "paper")
        }
        return self._table("paprika-heads", "Light pre-training heads against the paper's", rows)

    def _table(
        self, name: str, title: str, methods: Mapping[str, Method], labelled: int | None = None
    ) -> ResultTable:
        table = ResultTable(name, title, f"{recognition_split(self.corpus)} split")
        table.notes.append(
            "Accuracy in percent of step forecasting (SF), step recognition (SR) and task "
            "recognition (TR)."
        )
        quoted = {}
        if name == "paprika" and self.base.heads.cut == "paper":
            quoted = published_recognition(self.corpus, self.pretraining_corpus)
        for row, method in methods.items():
            settings = None if method is None else self.base.pretraining.changed(method)
            if lacking := settings and self._lacking(settings, self._trial(labelled, 0)):
                table.notes.append(f"{row} is left out: it needs {lacking}.")
                continue
            results = [self._result(row, settings, labelled, seed) for seed in range(self.seeds)]
            settings_of = [(head, problem) for head in _HEADS for problem in _PROBLEMS]
            for at, (head, problem) in enumerate(settings_of):
                if all(problem in result[head] for result in results):
                    values = tuple(result[head][problem] for result in results)
                    cell = Cell(values, quoted[row][at] if row in quoted else None)
                    table.cells[row, f"{_HEADS[head]} {_PROBLEMS[problem]}"] = cell
        return table

    def _lacking(self, settings: PretrainSettings, trial: Trial) -> str | None:
        if "ds" in settings.objectives and not has_subtitles(trial.corpus, trial.videos):
            return "subtitles"
        by_videos = all(name.endswith("videos") for name in settings.objectives)
        return "task names" if by_videos and not any(v.task for v in trial.videos) else None

    def _result(
        self, row: str, settings: PretrainSettings | None, labelled: int | None, seed: int
    ) -> Any:
        trial = self._trial(labelled, seed)
        said = settings and "ds" in settings.objectives and subtitles_identity(trial.corpus)
        identity = (
            (settings, seed, self.base.heads, settings and trial.identity, said),
            (trial.learnt, trial.held, self.tested, self.corpus.space),
        )
        name = f"{row}, {labelled or 'all'} labelled, seed {seed}"
        return self.runs.result(name, identity, lambda journal: trial.run(settings, seed, journal))

    def _trial(self, labelled: int | None, seed: int) -> Trial:
        key = (labelled, seed if labelled else 0)
        if key not in self._trials:
            split = recognition_split(self.corpus)
            tested = {video.fingerprint for video in self.tested}
            videos = self.corpus.side("train", "val", split=split)
            videos = [video for video in videos if video.task and video.fingerprint not in tested]
            if not (tested and any(video.steps for video in videos)):
                raise NotPossibleError("it needs labelled training and test videos")
            if labelled:
                videos = first_of_each_task(videos, labelled, seed)
            choosing = self.base.heads.keep == "best"
            learnt, held = hold_out(videos, split, 0) if choosing else (videos, [])
            self._trials[key] = Trial(self, learnt, held)
        return self._trials[key]


def first_of_each_task(videos: Sequence[Video], count: int, seed: int) -> list[Video]:
    """A seeded draw of `count` videos of each task, those with labelled steps first."""
    by_task = defaultdict(list)
    for video in sorted(videos, key=lambda one: (not one.steps, shuffled_key(one.name, seed))):
        by_task[video.task].append(video)
    return [video for own in by_task.values() for video in own[:count]]


def procedures_of(videos: Sequence[Video]) -> list[Procedure]:
    """Each task's labelled steps, ordered by how far into its videos they come on average."""
    places: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for video in videos:
        for at, label in enumerate(sorted(video.steps, key=lambda label: label.start)):
            places[str(video.task)][label.step].append((at + 0.5) / len(video.steps))
    return [
        Procedure(task, tuple(sorted(steps, key=lambda step: statistics.fmean(steps[step]))))
        for task, steps in sorted(places.items())
    ]


TABLES: dict[str, Callable[[PaprikaStudy], ResultTable]] = {
    "paprika": PaprikaStudy.main,
    "paprika-matrix": PaprikaStudy.matrix,
    "paprika-objectives": PaprikaStudy.objectives,
    "paprika-few": PaprikaStudy.few_labels,
    "paprika-heads": PaprikaStudy.head_sizes,
}
