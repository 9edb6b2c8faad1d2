"""Procedures as people type them: numbered, bulleted or plain lines, under Markdown headings."""

import logging
import re
from dataclasses import dataclass, field
from typing import Any

from stepsight.formats.tables import UNSEEN

log = logging.getLogger(__name__)

_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
_RULE = re.compile(r"\s*([-=*_])(?:\s*\1){2,}\s*")
_NUMBERED = re.compile(
    r"(\s*)(?:step\s*(\d{1,6})\s*[-.:)\u2013\u2014]?\s+"
    r"|\(?(\d{1,6})(?:[.)](?!\d)|[:\t](?!\d)|\s+[-\u2013]\s|$))(.*)",
    re.I,
)
_BULLETED = re.compile(
    r"(\s*)(?:[-*+\u2013](?:\s+|$)|[\u2022\u25e6\u25aa]\s*)(?:\[[ xX]\]\s*)?(.*)"
)
_AFTER = re.compile(r"\(after (?:steps? )?(\d+(?:(?:,|,? and| &) ?\d+)*)\)\.?$", re.I)
_MARKUP = re.compile(r"\*\*(.+?)\*\*|`([^`]+)`|!?\[([^\[\]]*)\]\([^()]*\)")
_HIDDEN = re.compile(r"\A---\n\w+:.*?\n---\n|^```.*?^```|<!--.*?-->", re.S | re.M)
_STEP_HEADINGS = {"steps", "instructions", "method", "directions", "procedure", "preparation"}
_OTHER_HEADINGS = {
    *("ingredients", "tools", "materials", "equipment", "supplies", "notes", "tips", "warnings"),
    *("you will need", "things you'll need", "references", "contents"),
}


@dataclass
class _Item:
    text: str
    indent: int = 0
    number: int | None = None


@dataclass
class _Section:
    title: str | None = None
    items: list[_Item] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)
    ignored: bool = False


def text_records(text: str) -> list[dict[str, Any]]:
    """A record of `task`, `steps` and `before` for each list. Raises ValueError."""
    sections = [one for one in _sections(text) if not one.ignored]
    if listed := sum(len(section.items) for section in sections):
        if (prose := sum(len(section.prose) for section in sections)) >= listed:
            log.warning("only list items are read as steps; %d other lines are left out", prose)
        return [_record(one.title, _outermost(one.items)) for one in sections if one.items]
    return [_record(one.title, list(map(_Item, one.prose))) for one in sections if one.prose]


def _sections(text: str) -> list[_Section]:
    lines = _HIDDEN.sub("", "\n".join(UNSEEN.sub("", text).splitlines())).splitlines()
    lines = [_MARKUP.sub(lambda found: "".join(found.groups("")), line) for line in lines]
    sections, task = [_Section()], None
    items = [None if _RULE.fullmatch(line) else _item(line) for line in lines]
    has_headings = any(map(_HEADING.match, lines))
    for at, (line, item) in enumerate(zip(lines, items)):
        section = sections[-1]
        if not line.strip() or _RULE.fullmatch(line):
            continue
        follows_text = at > 0 and bool(lines[at - 1].strip())
        if heading := _HEADING.match(line):
            item = _NUMBERED.match(heading[2]) and _item(heading[2]) if task else None
        if item:
            section.items.append(item)
        elif section.items and line[0].isspace() and follows_text:
            section.items[-1].text += f" {line}"
        elif title := _title(lines, items, at, has_headings):
            name = title.casefold()
            task = task if name in _STEP_HEADINGS | _OTHER_HEADINGS else title
            sections.append(_Section(task, ignored=name in _OTHER_HEADINGS))
        elif section.items and follows_text and items[at - 1]:
            section.items[-1].text += f" {line}"
        else:
            section.prose.append(line)
    return sections


def _title(lines: list[str], items: list[_Item | None], at: int, has_headings: bool) -> str | None:
    """The line as a title: a heading, an underlined line, or a lone line that opens a list."""
    line = lines[at].strip()
    name = line.rstrip(": ")
    if heading := _HEADING.match(line):
        return heading[2].rstrip("#: ")
    alone = at == 0 or not lines[at - 1].strip()
    underlined = at + 1 < len(lines) and _RULE.fullmatch(lines[at + 1])
    if (alone and underlined) or name.casefold() in _STEP_HEADINGS | _OTHER_HEADINGS:
        return name
    if has_headings or not alone:
        return None
    following = (items[n] for n in range(at + 1, len(lines)) if lines[n].strip())
    item = next(following, None)
    opens = item is not None and item.number in (None, 0, 1)
    return name if opens or line.endswith(":") or (at == 0 and any(items)) else None


def _item(line: str) -> _Item | None:
    if found := _NUMBERED.match(line):
        return _Item(found[4], len(found[1].expandtabs(4)), int(found[2] or found[3]))
    if found := _BULLETED.match(line):
        return _Item(found[2], len(found[1].expandtabs(4)))
    return None


def _outermost(items: list[_Item]) -> list[_Item]:
    """Nested items are remarks, and so are bullets beside a numbered list."""
    items = [item for item in items if item.number is not None] or items
    margin = min(item.indent for item in items)
    return [item for item in items if item.indent <= margin + 1]


def _record(title: str | None, items: list[_Item]) -> dict[str, Any]:
    numbers = [item.number for item in items]
    if None in numbers or len(set(numbers)) < len(numbers):  # Markdown may number every step 1
        numbers = list(range(1, len(items) + 1))
    steps, before = [], []
    for at, item in enumerate(items):
        text = " ".join(item.text.split())
        if after := _AFTER.search(text):
            text = text[: after.start()]
            for number in map(int, re.findall(r"\d+", after[1])):
                if number not in numbers:
                    raise ValueError(f"{text.strip()!r} comes after step {number}, which is absent")
                before.append([numbers.index(number), at])
        steps.append(text)
    return {"task": title, "steps": steps, "before": before or None}
