"""What the app works on: a corpus, a model and a procedure, each read again when it changes."""

import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from stepsight import bundle
from stepsight.bundle import hub
from stepsight.corpus import Corpus
from stepsight.corpus.catalogue import FILE_NAME, is_corpus
from stepsight.encoders import DEFAULT_ENCODER
from stepsight.errors import StepsightError
from stepsight.graph.store import graph_file, load_graph
from stepsight.model import load
from stepsight.types import FeatureSpace
from stepsight.web.advisor import Advisor
from stepsight.web.graph_views import KnowledgeView, OrderView
from stepsight.web.jobs import Job, Jobs
from stepsight.web.shelf import Shelf

T = TypeVar("T")


class Watched(Generic[T]):
    """A value that is made again whenever its `stamp` has changed."""

    def __init__(self, stamp: Callable[[], object], make: Callable[[], T]) -> None:
        self._stamp, self._make = stamp, make
        self._held: tuple[object, T] | None = None
        self._lock = threading.Lock()

    def __call__(self) -> T:
        with self._lock:
            stamp = self._stamp()
            if self._held is None or self._held[0] != stamp:
                self._held = stamp, self._make()
            return self._held[1]

    def forget(self) -> None:
        """For a change that may have come too soon after the last for its stamp to differ."""
        with self._lock:
            self._held = None


class Workspace:
    """Changes that the command line makes meanwhile show on the next request."""

    def __init__(self, corpus: Path, model: Path | None = None, procedure: Path | None = None):
        if not is_corpus(corpus) and not _is_unused(corpus):
            raise StepsightError(
                f"{corpus} is not a corpus; `stepsight add` makes one, or serve an empty folder"
            )
        if model:
            bundle.read_manifest(model)
        self.folder, self.procedure = corpus, procedure
        self.model_folder = model or corpus / "model"
        self.shelf = Watched(lambda: _stamp(corpus / FILE_NAME), self._open)
        self.advisor = Watched(self._advisor_stamp, self._advisor)
        self.knowledge = Watched(
            lambda: _stamp(graph_file(corpus)),
            lambda: KnowledgeView(load_graph(graph_file(corpus)).graph),
        )
        self.order = Watched(
            lambda: (self.shelf(), self.advisor()), lambda: OrderView(self.shelf(), self.advisor())
        )
        self.advisor()  # a model or procedure that cannot be used is refused now
        self.jobs = Jobs()
        self._scratch = tempfile.TemporaryDirectory(prefix="stepsight-")
        self.scratch = Path(self._scratch.name)

    @property
    def has_graph(self) -> bool:
        return graph_file(self.folder).is_file()

    def training_target(self) -> Path:
        """The model's own folder, unless it is a repository's or learnt from other videos."""
        model = self.advisor().model
        own = model is None or self.shelf().fingerprints.issuperset(model.manifest.trained_on)
        writable = not hub.is_named(self.model_folder)
        return self.model_folder if own and writable else self.folder / "model"

    def train(self) -> Job:
        """Train in the background with the present model's settings, then use the result."""
        target, model = self.training_target(), self.advisor().model
        if model and not self.procedure and any(one.listed for one in model.manifest.orders):
            raise StepsightError(
                "the model was trained with a written procedure, and would lose it; "
                "serve with --procedure FILE to retrain"
            )
        like = self.model_folder if model else None

        def adopt(succeeded: bool) -> None:
            if succeeded:
                self.model_folder = target

        paths = {"corpus": self.folder, "output": target, "like": like, "procedure": self.procedure}
        return self.jobs.start("train", target.name, paths, adopt)

    def close(self) -> None:
        self.jobs.close()
        self._scratch.cleanup()

    def _open(self) -> Shelf:
        if is_corpus(self.folder):
            return Shelf(Corpus.open(self.folder))
        return Shelf(Corpus(self.folder, FeatureSpace(DEFAULT_ENCODER, 0), {}))

    def _advisor_stamp(self) -> object:
        manifest = _stamp(self.model_folder / bundle.MANIFEST)
        return manifest, self.procedure and _stamp(self.procedure), self.shelf().corpus.space

    def _advisor(self) -> Advisor:
        corpus = self.shelf().corpus
        model = load(self.model_folder) if bundle.is_model(self.model_folder) else None
        if model and corpus.videos:
            model.manifest.features.require(
                corpus.space, holder="the model", newcomer=f"the corpus {corpus}"
            )
        return Advisor(model, self.procedure, corpus.space)


def _is_unused(folder: Path) -> bool:
    """Empty, but for hidden files and what a first upload that failed has left."""
    return folder.is_dir() and all(
        path.name.startswith(".") or path.name in ("uploads", "features")
        for path in folder.iterdir()
    )


def _stamp(path: Path) -> object:
    """The file is never opened: closing it would drop the locks that SQLite holds on it."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
