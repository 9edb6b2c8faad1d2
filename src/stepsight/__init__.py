"""Read how-to videos as procedures: name the task, find the steps, plan from start to goal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stepsight.corpus import Corpus as Corpus
    from stepsight.corpus.importing import import_benchmark as import_benchmark
    from stepsight.corpus.ingest import add as add
    from stepsight.errors import StepsightError as StepsightError
    from stepsight.evaluation.exchange import export_windows as export_windows
    from stepsight.evaluation.exchange import score_predictions as score_predictions
    from stepsight.evaluation.report import evaluate as evaluate
    from stepsight.evaluation.reproduce import reproduce as reproduce
    from stepsight.model import Model as Model
    from stepsight.model import load as load
    from stepsight.protocols.captioning import caption as caption
    from stepsight.trainer import train as train
    from stepsight.types import Plan as Plan

# Imported on first use, so that commands which need no torch do not wait for it.
_HOMES = {
    "Corpus": "corpus",
    "Model": "model",
    "Plan": "types",
    "StepsightError": "errors",
    "add": "corpus.ingest",
    "caption": "protocols.captioning",
    "evaluate": "evaluation.report",
    "export_windows": "evaluation.exchange",
    "import_benchmark": "corpus.importing",
    "load": "model",
    "reproduce": "evaluation.reproduce",
    "score_predictions": "evaluation.exchange",
    "train": "trainer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stepsight' has no attribute {name!r}")
    return getattr(import_module(f"stepsight.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
