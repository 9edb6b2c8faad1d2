"""The README and the pages under docs/, taken apart."""

import re
import shlex
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent


class Page:
    def __init__(self, path):
        self.path, self.name = path, path.name
        self._tokens = MarkdownIt().enable("table").parse(path.read_text("utf-8"))

    @cached_property
    def blocks(self):
        """Each fenced block's language and text."""
        return [(one.info, one.content) for one in self._tokens if one.type == "fence"]

    @cached_property
    def spans(self):
        """The code within lines and table cells."""
        return [one.content for one in self._inline if one.type == "code_inline"]

    @cached_property
    def links(self):
        targets = (one.attrGet("href") or one.attrGet("src") for one in self._inline)
        return list(filter(None, targets))

    @cached_property
    def anchors(self):
        """As GitHub makes them from headings."""
        pairs = pairwise(self._tokens)
        titles = [text.content.lower() for one, text in pairs if one.type == "heading_open"]
        return {re.sub(r"[^\w\- ]", "", title).replace(" ", "-") for title in titles}

    @property
    def _inline(self):
        return [child for one in self._tokens for child in one.children or ()]


PAGES = [Page(path) for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))]


def commands_in(language, text):
    """The words of each command in a block of shell, less the variables set in front of it."""
    lines = text.replace("\\\n", " ").splitlines() if language in ("sh", "console") else []
    if language == "console":
        lines = [line[2:] for line in lines if line.startswith("$ ")]
    parts = (re.sub(r"^\s*(\w+=\S*\s*)*", "", part) for line in lines for part in line.split("&&"))
    return [words for part in parts if (words := shlex.split(part, comments=True))]


def after_module(words, module):
    """The arguments that `words` give to `module`, directly or through `-m`; else None."""
    if Path(words[0]).name == module:
        return words[1:]
    pairs = list(pairwise(words))
    return words[pairs.index(("-m", module)) + 2 :] if ("-m", module) in pairs else None
