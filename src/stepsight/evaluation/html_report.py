"""The report of `eval` as one self-contained page: no scripts, and nothing fetched."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from stepsight.corpus import Corpus
from stepsight.errors import StepsightError
from stepsight.evaluation.html_report_data import Cases, plan_windows, read_videos
from stepsight.files import write_text
from stepsight.formats.times import format_time
from stepsight.model import load
from stepsight.protocols.windows import protocol_named


@dataclass(frozen=True)
class Curve:
    """`points` lie in the unit square, whose corners are given by `steps` and `values`."""

    title: str
    points: list[tuple[float, float]]
    steps: tuple[float, float]
    values: tuple[float, float]


def require_html(path: Path) -> None:
    """Refuse an output file before the model is scored."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise StepsightError(f"{path}: the report is a web page, so name a file ending in .html")


def write_report(
    path: Path | str, model: Path | str, corpus: Path | str, figures: Mapping[str, Any]
) -> None:
    """Write the page for `figures`, which `evaluate` gave for this model and corpus."""
    require_html(Path(path))
    loaded, opened = load(model), Corpus.open(corpus)
    protocol, left_out = protocol_named(figures["protocol"]), set(figures["left_out"])
    tested = opened.side("test", split=protocol.split(opened))
    videos = [video for video in tested if video.name not in left_out]
    cases, horizon = Cases(), min(figures["planning"], key=int, default=None)
    if figures["understanding"]:
        cases.videos.extend(read_videos(loaded, opened, videos))
    if horizon:
        samples = figures["planning"][horizon]["samples"]
        cases.windows.extend(plan_windows(loaded, opened, videos, protocol, int(horizon), samples))

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("stepsight.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["clock"] = format_time
    page = templates.get_template("report.html").render(
        figures,
        model=Path(model).resolve().name,
        corpus=opened.path.resolve().name,
        manifest=loaded.manifest,
        test_videos=len(videos),
        horizon=horizon,
        cases=cases,
        curves=_curves(loaded.manifest.curves),
    )
    write_text(Path(path), page)


def _curves(runs: Mapping[str, Sequence[Mapping[str, float]]]) -> list[Curve]:
    """One for each figure that each run of training recorded."""
    curves = []
    for run, checks in runs.items():
        for name in dict.fromkeys(name for check in checks for name in check if name != "step"):
            known = [one for one in checks if math.isfinite(one.get(name, math.nan))]
            if not known:
                continue
            last, values = known[-1]["step"], [one[name] for one in known]
            low, high = min(0, *values), max(values)
            points = [
                (one["step"] / (last or 1), (one[name] - low) / (high - low or 1)) for one in known
            ]
            curves.append(Curve(f"{run}: {name.replace('_', ' ')}", points, (0, last), (low, high)))
    return curves
