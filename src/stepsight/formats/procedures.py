"""Written procedures: text, Markdown, YAML, JSON, JSON Lines, wikiHow's and CrossTask's files."""

import graphlib
import json
import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepsight.errors import StepsightError, UnreadableFileError
from stepsight.files import existing, read_text
from stepsight.formats.benchmarks import read_crosstask_tasks
from stepsight.formats.procedure_text import text_records
from stepsight.formats.tables import require_readable_size, tidy
from stepsight.types import Procedure

log = logging.getLogger(__name__)

_TEXT = {".txt", ".md", ".markdown", ".text", ""}
_SUFFIXES = _TEXT | {".json", ".jsonl", ".ndjson", ".yaml", ".yml"}
_TASK_KEYS = ("task", "title", "name")
_STEP_KEYS = ("headline", "step", "text", "name", "title")
_CROSSTASK = re.compile(r"\s*\d+\s*\n.+\n\s*https?://.+\n\s*\d+\s*\n")
_WIKIHOW_STEPS, _WIKIHOW_TITLES = "step_label_text.json", "article_id_to_title.txt"


@dataclass(frozen=True)
class ProcedureFile:
    """What was read. `kept` tells, for each step as written, whether it had any text."""

    procedures: list[Procedure]
    kept: list[bool]
    empty_procedures: int = 0

    @property
    def empty_steps(self) -> int:
        return self.kept.count(False)


def read_procedures(path: Path | str) -> list[Procedure]:
    """The procedures in a file or a folder of files; there is at least one."""
    return read_procedure_file(path).procedures


def read_procedure_file(path: Path | str) -> ProcedureFile:
    """`read_procedures`, with the counts of the empty steps and procedures that were skipped."""
    procedures, kept, empty = [], [], 0
    for file in _files(existing(path)):
        try:
            for record in _records(file):
                procedure, has_text = _procedure(record, tidy(file.stem))
                kept += has_text
                empty += not procedure.steps
                procedures += [procedure] if procedure.steps else []
        except (ValueError, RecursionError) as error:
            raise UnreadableFileError(file, error) from error
    if not procedures:
        raise StepsightError(f"{path}: no procedure with any step is written here")
    result = ProcedureFile(procedures, kept, empty)
    if result.empty_steps or empty:
        log.warning(
            "%s: skipped empty steps (%d) and procedures (%d)", path, result.empty_steps, empty
        )
    return result


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / _WIKIHOW_STEPS).is_file():
        return [path / _WIKIHOW_STEPS]
    if (path / "tasks_primary.txt").is_file():
        return sorted(path.glob("tasks_*.txt"))
    found = (file for file in sorted(path.iterdir()) if file.is_file() and file.name[0] != ".")
    return [file for file in found if file.suffix and file.suffix.lower() in _SUFFIXES]


def _records(path: Path) -> list[dict[str, Any]]:
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError("procedures are read from .txt, .md, .yaml, .json and .jsonl files")
    require_readable_size(path)
    text = read_text(path).lstrip("\ufeff")
    if not text.strip():
        return []
    if suffix in _TEXT:
        return _crosstask(text) if _CROSSTASK.match(text) else text_records(text)
    if suffix in (".yaml", ".yml"):
        return [record for document in _yaml(text) for record in _shaped(document, path)]
    if suffix == ".json":
        return _shaped(_json(text, 0), path)
    lines = [_json(line, at) for at, line in enumerate(re.split(r"\r\n?|\n", text)) if line.strip()]
    return _shaped(lines, path)


def _crosstask(text: str) -> list[dict[str, Any]]:
    try:
        tasks = read_crosstask_tasks(text).values()
    except IndexError as error:
        raise ValueError("its last task lacks some of CrossTask's five lines") from error
    return [{"task": task.name, "steps": list(task.steps)} for task in tasks]


def _json(text: str, lines_before: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = lines_before + error.lineno
        raise ValueError(f"line {line} is not valid JSON ({error.msg})") from error


def _yaml(text: str) -> list[Any]:
    import yaml

    try:
        # This loader makes only text, lists and mappings, so a step "no" or "1:30" stays as typed.
        return [one for one in yaml.load_all(text, yaml.BaseLoader) if one]
    except yaml.YAMLError as error:
        raise ValueError(f"not valid YAML ({tidy(str(error))})") from error


def _shaped(value: Any, path: Path) -> list[dict[str, Any]]:
    """Records of task, steps and before, from each shape that a structured file may have."""
    if isinstance(value, dict):
        fields = _lowered(value)
        if "steps" in fields:
            return [fields]
        for wrapper in ("procedures", "tasks"):
            if isinstance(fields.get(wrapper), list | dict):
                return _shaped(fields[wrapper], path)
        return [
            {"task": task} | (_lowered(body) if isinstance(body, dict) else {"steps": body})
            for task, body in value.items()
        ]
    if not isinstance(value, list):
        raise ValueError("expected a list of steps, or tasks with their steps")
    if any(isinstance(one, dict) and "steps" in _lowered(one) for one in value):
        return [_lowered(one) if isinstance(one, dict) else {} for one in value]
    if value and all(isinstance(one, list) for one in value):
        titles = _article_titles(path.with_name(_WIKIHOW_TITLES))
        return [
            {"task": titles.get(str(at), f"{path.stem} {at}"), "steps": steps}
            for at, steps in enumerate(value)
        ]
    return [{"steps": value}]


def _lowered(record: dict[Any, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in record.items()}


def _article_titles(path: Path) -> dict[str, str]:
    lines = read_text(path).splitlines() if path.is_file() else []
    return {index.strip(): title for index, _, title in (line.partition("\t") for line in lines)}


def _procedure(record: dict[str, Any], fallback: str) -> tuple[Procedure, list[bool]]:
    task = _text(next((record[key] for key in _TASK_KEYS if record.get(key)), "")) or fallback
    if not isinstance(record.get("steps"), list):
        raise ValueError(f"{task!r} has no list of steps")
    written = [_step(step) for step in record["steps"]]
    kept = {at: new for new, at in enumerate(at for at, text in enumerate(written) if text)}
    steps, before = tuple(written[at] for at in kept), None
    if record.get("before") not in (None, ""):
        pairs = _pairs(record["before"], written, task)
        before = tuple(dict.fromkeys((kept[a], kept[b]) for a, b in pairs))
        _refuse_cycles(before, steps, task)
    return Procedure(task, steps, before), list(map(bool, written))


def _text(value: Any) -> str:
    if isinstance(value, list | dict | bool):
        raise ValueError(f"found a {type(value).__name__} where text belongs")
    return "" if value is None else tidy(str(value).encode(errors="replace").decode())


def _step(value: Any) -> str:
    if not isinstance(value, dict):
        return _text(value)
    fields = _lowered(value)
    if key := next((key for key in _STEP_KEYS if key in fields), None):
        return _text(fields[key])
    if len(value) == 1:  # YAML's reading of "- Whisk: until smooth"
        return ": ".join(filter(None, map(_text, next(iter(value.items())))))
    raise ValueError(f"a step has the fields {', '.join(fields)}; name its text 'step'")


def _pairs(before: Any, written: list[str], task: str) -> list[tuple[int, int]]:
    if not isinstance(before, list) or any(not isinstance(p, list) or len(p) != 2 for p in before):
        raise ValueError(f"`before` of {task!r} must be a list of pairs [earlier, later]")
    folded = [text.casefold() for text in written]

    def index(end: Any) -> int:
        text = _text(int(end) if isinstance(end, float) and end.is_integer() else end).casefold()
        if text and isinstance(end, str) and text in folded:
            if folded.count(text) > 1:
                raise ValueError(f"{task!r} has the step {end!r} twice; give its index in `before`")
            return folded.index(text)
        if text.isdecimal() and int(text) < len(written) and written[int(text)]:
            return int(text)
        raise ValueError(
            f"`before` of {task!r} names {end!r}, which is neither a step's text nor its index, "
            f"0 to {len(written) - 1}"
        )

    return [(index(earlier), index(later)) for earlier, later in before]


def _refuse_cycles(before: tuple[tuple[int, int], ...], steps: tuple[str, ...], task: str) -> None:
    order: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for earlier, later in before:
        order.add(later, earlier)
    try:
        order.prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(steps[at] for at in error.args[1])
        raise ValueError(f"the order of {task!r} has a cycle: {cycle}") from error
