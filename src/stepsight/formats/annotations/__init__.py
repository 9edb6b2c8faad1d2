"""Step labels from a table, or from an annotation tool's own export."""

import zipfile
from pathlib import Path
from xml.etree.ElementTree import ParseError

from stepsight.errors import StepsightError, UnreadableFileError
from stepsight.files import existing, read_json
from stepsight.formats.annotations.boris import BORIS_LAYOUTS, read_boris
from stepsight.formats.annotations.common import LabelOptions
from stepsight.formats.annotations.cvat import read_cvat
from stepsight.formats.annotations.elan import read_elan
from stepsight.formats.annotations.label_studio import is_label_studio, read_label_studio
from stepsight.formats.annotations.segmentation import read_segmentation
from stepsight.formats.annotations.via import is_via_csv, read_via_csv, read_via_project
from stepsight.formats.step_table import STEP_LAYOUTS, StepTable, step_table_of
from stepsight.formats.tables import read_table, require_readable_size

__all__ = ["LABEL_SUFFIXES", "LabelOptions", "read_labels"]

LABEL_SUFFIXES = frozenset(
    {".csv", ".eaf", ".json", ".ods", ".tsv", ".xls", ".xlsx", ".xml", ".zip"}
)
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


def read_labels(path: Path, options: LabelOptions | None = None) -> StepTable:
    """The labels in a file, in an action-segmentation folder, or in a folder of label files."""
    options = options or LabelOptions()
    if not existing(path).is_dir():
        return _read_file(path, options)
    if (path / "groundTruth").is_dir():
        return read_segmentation(path, options)
    merged = StepTable()
    for file in sorted(path.iterdir()):
        if file.suffix.lower() in LABEL_SUFFIXES and not file.name.startswith((".", "~$")):
            table = _read_file(file, options)
            if twice := table.labels.keys() & merged.labels.keys():
                raise StepsightError(
                    f"{file} labels {min(twice)}, and so does another file beside it"
                )
            for name in ("labels", "last_rows", "pictures"):
                getattr(merged, name).update(getattr(table, name))
    if not merged.labels:
        raise StepsightError(f"{path}: no label files in this folder")
    return merged


def _read_file(path: Path, options: LabelOptions) -> StepTable:
    require_readable_size(path)
    suffix = path.suffix.lower()
    try:
        if suffix == ".eaf":
            return read_elan(path, options)
        if suffix in (".xml", ".zip"):
            return read_cvat(path, options)
        if suffix == ".json":
            stored = read_json(path)
            if is_label_studio(stored):
                return read_label_studio(path, stored, options)
            if isinstance(stored, dict) and "metadata" in stored:
                return read_via_project(path, stored, options)
        elif is_via_csv(path):
            return read_via_csv(path, options)
    except (*_MALFORMED, ParseError, zipfile.BadZipFile) as error:
        raise UnreadableFileError(path, f"not a well-formed export ({error!r})") from error
    table = read_table(path, *STEP_LAYOUTS, *BORIS_LAYOUTS)
    from_boris = any(table.columns.keys() >= set(layout) for layout in BORIS_LAYOUTS)
    return read_boris(table) if from_boris else step_table_of(table)
