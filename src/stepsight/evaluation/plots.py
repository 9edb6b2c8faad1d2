"""Plots for the papers' figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from stepsight.files import replacing


def plot_lines(
    path: Path,
    title: str,
    axes: tuple[str, str],
    lines: Mapping[str, Sequence[tuple[float, float]]],
) -> None:
    """Write a PNG with one line of (x, y) points for each name."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    plot = figure.subplots()
    for name, points in lines.items():
        plot.plot(*zip(*points), marker="o", markersize=3, label=name)
    plot.set(title=title, xlabel=axes[0], ylabel=axes[1])
    plot.spines[["top", "right"]].set_visible(False)
    plot.grid(alpha=0.25)
    plot.legend(frameon=False)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=150)


def plot_matrix(
    path: Path, title: str, names: Sequence[str], shares: Sequence[Sequence[float]]
) -> None:
    """Write a PNG of a square table of values from 0 to 1."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 7), layout="constrained")
    plot = figure.subplots()
    plot.imshow(shares, cmap="PiYG", vmin=-0.25, vmax=1.25)
    plot.set_xticks(range(len(names)), names, rotation=45, ha="right")
    plot.set_yticks(range(len(names)), names)
    plot.set(title=title)
    for row, line in enumerate(shares):
        for column, share in enumerate(line):
            plot.text(column, row, f"{share:.2f}", ha="center", va="center", fontsize=8)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=150)
