"""The process behind a job: `python -m stepsight.web.worker add|train ARGUMENTS_AS_JSON`.

It reports on standard error. If it fails, the last line there is the cause.
"""

import io
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import stepsight
from stepsight.progress import announce


class _Watched(io.TextIOWrapper):
    """Progress bars are redrawn often only for a terminal, and here too someone is watching."""

    def isatty(self) -> bool:
        return True

    def write(self, text: str) -> int:
        """Each redrawing is a line, so that it is read at once."""
        return super().write(f"{text}\n")


def add(corpus: Path, file: Path) -> None:
    announce("reading the file")
    if skipped := stepsight.add(corpus, [file]).skipped:
        raise stepsight.StepsightError(skipped[0].replace(str(file), file.name))


def train(
    corpus: Path, output: Path, like: Path | None = None, procedure: Path | None = None
) -> None:
    """`like` is a model whose settings are kept."""
    from stepsight import bundle
    from stepsight.formats.procedures import read_procedures
    from stepsight.recipes import TrainSettings
    from stepsight.trainer import train_model
    from stepsight.training.journal import Journal

    bundle.require_writable(output)
    settings = stepsight.load(like).manifest.settings if like else TrainSettings()
    procedures = read_procedures(procedure) if procedure else []
    journal = Journal(bundle.checkpoints_folder(output))
    announce("learning from the videos")
    train_model(stepsight.Corpus.open(corpus), settings, journal, procedures).save(output)
    journal.clear()


def main(kind: str, arguments: str) -> None:
    if hasattr(os, "nice"):
        os.nice(10)  # the server comes first
    sys.stderr = _Watched(sys.stderr.buffer, "utf-8", "replace", line_buffering=True)
    work: dict[str, Callable[..., None]] = {"add": add, "train": train}
    try:
        work[kind](**{name: Path(path) for name, path in json.loads(arguments).items()})
    except (stepsight.StepsightError, OSError) as error:
        sys.exit(" ".join(str(error).split()))


if __name__ == "__main__":
    main(*sys.argv[1:])
