"""The layout of action-segmentation data sets: groundTruth/, features/, mapping.txt, splits/."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path

from stepsight.errors import StepsightError
from stepsight.files import read_text
from stepsight.formats.annotations.common import LabelOptions, Span, table_of
from stepsight.formats.step_table import StepTable
from stepsight.types import DEFAULT_SPLIT

# What Breakfast, GTEA and 50 Salads call the frames between actions.
_BACKGROUND = {"", "sil", "background", "action_start", "action_end"}


def read_segmentation(root: Path, options: LabelOptions) -> StepTable:
    """One label a frame, as a name or as its number in mapping.txt. The first split is taken."""
    if not options.fps:
        raise StepsightError(
            f"{root}: its labels are one a frame; give the frames a second with --rate"
        )
    mapping = root / "mapping.txt"
    entries = (line.split(maxsplit=1) for line in _lines(mapping)) if mapping.exists() else ()
    names = {entry[0]: entry[1] for entry in entries if len(entry) == 2}
    spans = []
    for file in sorted((root / "groundTruth").glob("[!.]*")):
        frame = 0
        for label, run in groupby(names.get(line, line) for line in _lines(file)):
            first, frame = frame, frame + len(list(run))
            if label.casefold() not in _BACKGROUND:
                place = f"groundTruth/{file.name}, line {first + 1}"
                spans.append(
                    Span(file.stem, label, first / options.fps, frame / options.fps, place)
                )
    table = table_of(root, spans)
    for side in ("train", "test"):
        if (bundle := root / "splits" / f"{side}.split1.bundle").exists():
            for video in {Path(line).stem for line in _lines(bundle)} & table.labels.keys():
                table.labels[video] = replace(table.labels[video], splits={DEFAULT_SPLIT: side})
    table.columnwise.extend(sorted((root / "features").glob("[!.]*.npy")))
    return table


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines()]
