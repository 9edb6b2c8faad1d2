"""The papers' tables from one call."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stepsight.corpus import Corpus
from stepsight.errors import StepsightError
from stepsight.evaluation import paprika_tables, planning_tables
from stepsight.evaluation.runs import Runs
from stepsight.evaluation.tables import NotPossibleError, ResultTable
from stepsight.files import write_text
from stepsight.formats.benchmarks import BENCHMARKS
from stepsight.formats.procedures import read_procedures
from stepsight.graph.store import GraphInputs, graph_file, load_graph
from stepsight.recipes import TrainSettings, with_recipes

TABLES = (*planning_tables.TABLES, *paprika_tables.TABLES)


@dataclass
class Reproduction:
    """The tables that were made, and for each that could not be, the reason."""

    tables: list[ResultTable] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)

    def markdown(self) -> str:
        return "\n".join(table.markdown() for table in self.tables)

    def as_json(self) -> dict[str, Any]:
        return {
            "tables": {table.name: _as_json(table) for table in self.tables},
            "left_out": self.left_out,
        }


def reproduce(
    corpus: Path | str,
    output: Path | str,
    *,
    tables: Sequence[str] = (),
    seeds: int = 3,
    horizons: Sequence[int] = (),
    protocol: str | None = None,
    recipes: Sequence[str | Path] = (),
    procedures: Path | str | None = None,
    pretrain_on: Path | str | None = None,
    logs: Path | str | None = None,
) -> Reproduction:
    """Run the experiments behind `tables` (all, by default) and write each in four formats.

    An imported benchmark gets the paper's recipe and protocol, and any other corpus the tuned
    path, unless `recipes` or `protocol` say otherwise. Finished runs are kept in output/runs.

    Adapters are pre-trained on the corpus `pretrain_on`, or else on the training videos. Their
    graph is of `procedures`, or of that corpus's stored graph's, or of the labelled steps.
    """
    opened, folder = Corpus.open(corpus), Path(output)
    if unknown := sorted(set(tables) - set(TABLES)):
        raise StepsightError(f"no table is named {unknown[0]!r}; choose from {', '.join(TABLES)}")
    source = Corpus.open(pretrain_on) if pretrain_on else None
    if source:
        opened.space.require(source.space, holder=str(opened), newcomer=str(source))
    base, given = TrainSettings(), bool(recipes)
    if opened.benchmark in BENCHMARKS:
        base = base.changed({"planning": {"protocol": "pdpp"}})
        recipes = recipes or ["masked-diffusion", f"{opened.benchmark}-schedule"]
        if source and source.benchmark == "howto100m" and not given:
            recipes = [*recipes, "paprika"]
    base = with_recipes(base, recipes).changed({"planning": {"protocol": protocol}})
    runs = Runs(folder / "runs", Path(logs) if logs else None)
    horizons = horizons or base.planning.horizons or _paper_horizons(opened)
    planning = planning_tables.PlanningStudy(opened, base, seeds, horizons, runs, folder)
    inputs = _graph_inputs(source or opened, procedures, base)
    paprika = paprika_tables.PaprikaStudy(opened, base, inputs, seeds, runs, folder, source)

    result = Reproduction()
    for name in tables or TABLES:
        try:
            if name in planning_tables.TABLES:
                table = planning_tables.TABLES[name](planning)
            else:
                table = paprika_tables.TABLES[name](paprika)
        except NotPossibleError as reason:
            if tables:
                raise StepsightError(f"cannot make the table {name}: {reason}") from reason
            result.left_out[name] = str(reason)
            continue
        result.tables.append(table)
        forms = {"md": table.markdown(), "csv": table.csv(), "tex": table.latex()}
        for suffix, text in (forms | {"json": json.dumps(_as_json(table), indent=1)}).items():
            write_text(folder / f"{name}.{suffix}", text)
    return result


def _graph_inputs(
    corpus: Corpus, procedures: Path | str | None, base: TrainSettings
) -> GraphInputs:
    if procedures or not graph_file(corpus.path).exists():
        return GraphInputs(read_procedures(procedures) if procedures else [], base.graph)
    stored = load_graph(graph_file(corpus.path)).inputs
    changes = base.graph.model_dump(exclude_defaults=True)
    return replace(stored, settings=stored.settings.changed(changes))


def _paper_horizons(corpus: Corpus) -> list[int]:
    """3 to 6 on CrossTask; elsewhere 3, and 4 if the videos are long enough."""
    if corpus.benchmark == "crosstask":
        return [3, 4, 5, 6]
    longest = min(
        max((len(v.steps) for v in corpus.side(side)), default=0) for side in ("train", "test")
    )
    return [3, 4] if longest > 3 else [3]


def _as_json(table: ResultTable) -> dict[str, Any]:
    return {
        "title": table.title,
        "protocol": table.protocol,
        "notes": table.notes,
        "cells": table.records(),
    }
