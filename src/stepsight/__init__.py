"""Read how-to videos as procedures: name the task, find the steps, plan from start to goal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stepsight.corpus import Corpus as Corpus
    from stepsight.corpus.importing import import_benchmark as import_benchmark
    from stepsight.corpus.ingest import add as add
    from stepsight.corpus.subtitles import add_subtitles as add_subtitles
    from stepsight.corpus.upkeep import remove as remove
    from stepsight.corpus.upkeep import rename_step as rename_step
    from stepsight.corpus.upkeep import verify as verify
    from stepsight.encoders.interface import Encoder as Encoder
    from stepsight.encoders.interface import register_encoder as register_encoder
    from stepsight.errors import StepsightError as StepsightError
    from stepsight.evaluation.exchange import export_windows as export_windows
    from stepsight.evaluation.exchange import score_predictions as score_predictions
    from stepsight.evaluation.report import evaluate as evaluate
    from stepsight.evaluation.reproduce import reproduce as reproduce
    from stepsight.exporting import export as export
    from stepsight.formats.graph_export import export_graph as export_graph
    from stepsight.formats.procedures import read_procedures as read_procedures
    from stepsight.graph.building import build_graph as build_graph
    from stepsight.guide import Guide as Guide
    from stepsight.guide import describe as describe
    from stepsight.model import Model as Model
    from stepsight.model import load as load
    from stepsight.pretraining.running import import_adapter as import_adapter
    from stepsight.pretraining.running import pretrain as pretrain
    from stepsight.protocols.captioning import caption as caption
    from stepsight.searching import search as search
    from stepsight.trainer import train as train
    from stepsight.types import Finding as Finding
    from stepsight.types import Guess as Guess
    from stepsight.types import Plan as Plan
    from stepsight.types import Segment as Segment
    from stepsight.types import Timeline as Timeline

# Imported on first use, so that commands which need no torch do not wait for it.
_HOMES = {
    "Corpus": "corpus",
    "Encoder": "encoders.interface",
    "Finding": "types",
    "Guess": "types",
    "Guide": "guide",
    "Model": "model",
    "Plan": "types",
    "Segment": "types",
    "StepsightError": "errors",
    "Timeline": "types",
    "add": "corpus.ingest",
    "add_subtitles": "corpus.subtitles",
    "build_graph": "graph.building",
    "caption": "protocols.captioning",
    "describe": "guide",
    "evaluate": "evaluation.report",
    "export": "exporting",
    "export_graph": "formats.graph_export",
    "export_windows": "evaluation.exchange",
    "import_adapter": "pretraining.running",
    "import_benchmark": "corpus.importing",
    "load": "model",
    "pretrain": "pretraining.running",
    "read_procedures": "formats.procedures",
    "register_encoder": "encoders.interface",
    "remove": "corpus.upkeep",
    "rename_step": "corpus.upkeep",
    "reproduce": "evaluation.reproduce",
    "score_predictions": "evaluation.exchange",
    "search": "searching",
    "train": "trainer",
    "verify": "corpus.upkeep",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stepsight' has no attribute {name!r}")
    return getattr(import_module(f"stepsight.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
