"""Result tables, and their Markdown, CSV and LaTeX forms."""

import csv
import io
import re
import statistics
from dataclasses import dataclass, field
from typing import Any

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"±": r"$\pm$", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}"}


class NotPossibleError(Exception):
    """The corpus lacks what a table needs."""


@dataclass(frozen=True)
class Cell:
    """Our figure for each seed, and the published one if it is comparable."""

    values: tuple[float, ...] = ()
    published: float | None = None

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.values) if self.values else None

    @property
    def deviation(self) -> float | None:
        return statistics.stdev(self.values) if len(self.values) > 1 else None

    def __str__(self) -> str:
        parts = [] if self.mean is None else [f"{self.mean:.2f}"]
        parts += [] if self.deviation is None else [f"± {self.deviation:.2f}"]
        parts += [] if self.published is None else [f"[{self.published:.2f}]"]
        return " ".join(parts)


@dataclass
class ResultTable:
    """Cells by row and column, both in the order in which they were first filled."""

    name: str
    title: str
    protocol: str
    notes: list[str] = field(default_factory=list)
    cells: dict[tuple[str, str], Cell] = field(default_factory=dict)

    @property
    def rows(self) -> list[str]:
        return list(dict.fromkeys(row for row, _ in self.cells))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for _, column in self.cells))

    def records(self) -> list[dict[str, Any]]:
        return [
            {"table": self.name, "protocol": self.protocol, "row": row, "column": column}
            | {"mean": cell.mean, "deviation": cell.deviation, "seeds": len(cell.values)}
            | {"published": cell.published}
            for (row, column), cell in self.cells.items()
        ]

    def markdown(self) -> str:
        header, *body = self._grid()
        lines = [f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body)]
        return "\n".join([f"## {self.title}", "", *lines, "", self._caption(), ""])

    def csv(self) -> str:
        text, records = io.StringIO(), self.records()
        writer = csv.DictWriter(text, records[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)
        return text.getvalue()

    def latex(self) -> str:
        header, *body = (" & ".join(map(_escaped, line)) + r" \\" for line in self._grid())
        return "\n".join(
            [
                r"\begin{table}\centering",
                rf"\caption{{{_escaped(f'{self.title}. {self._caption()}')}}}",
                rf"\begin{{tabular}}{{l{'r' * len(self.columns)}}}",
                *(r"\hline", header, r"\hline", *body, r"\hline"),
                r"\end{tabular}",
                r"\end{table}",
                "",
            ]
        )

    def _grid(self) -> list[list[str]]:
        body = [
            [row, *(str(self.cells.get((row, column), "")) for column in self.columns)]
            for row in self.rows
        ]
        return [["", *self.columns], *body]

    def _caption(self) -> str:
        notes = [f"Protocol: {self.protocol}.", *self.notes]
        if any(cell.published is not None for cell in self.cells.values()):
            notes.append(
                "Published figures are in brackets. They come from the checkpoint that was best on "
                "the test set; ours from the one that was best on validation videos."
            )
        return " ".join(notes)


def _escaped(text: str) -> str:
    return re.sub(
        r"[\\~^±<>|\[\]&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), text
    )
