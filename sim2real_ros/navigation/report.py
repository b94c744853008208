"""The benchmark on disk: metrics.json, episodes.csv, and report.html with every path."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sim2real_ros.evaluation.report import COLOURS, as_svg, render_page, shown
from sim2real_ros.evaluation.results import write_csv
from sim2real_ros.navigation.benchmark import Episode, summary
from sim2real_ros.settings import WorldSettings

FORMAT_VERSION = 1
_MOST_PLOTS = 48


def write(folder: Path, settings: WorldSettings, rows: Mapping[str, Sequence[Episode]]) -> None:
    """The first row's figures also stand at the top of metrics.json."""
    listed = [{"name": name, **summary(runs)} for name, runs in rows.items()]
    metrics = {"format_version": FORMAT_VERSION, **listed[0], "rows": listed, "settings": settings.model_dump()}
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    write_csv(folder / "episodes.csv", [{"policy": name, **run.figures} for name, runs in rows.items() for run in runs])

    colours = [COLOURS[index % len(COLOURS)] for index in range(len(rows))]
    by_colon = sorted(zip(*rows.values(), strict=True), key=lambda runs: _badness(runs[0]), reverse=True)
    render_page(
        folder / "report.html",
        Path(__file__).with_name("report.html"),
        names=list(zip(rows, colours, strict=True)),
        table={key: [shown(row[key]) for row in listed] for key in listed[0] if key != "name"},
        settings=settings,
        colons=[(runs[0].figures, _plot(runs, colours)) for runs in by_colon[:_MOST_PLOTS]],
    )


def _badness(run: Episode) -> tuple[bool, int]:
    return not run.figures["success"], run.figures["wall_contacts"]


def _plot(runs: Sequence[Episode], colours: Sequence[str]) -> str:
    """Seen from the side on which the colon spreads widest."""
    line = runs[0].centreline
    shape = np.concatenate([line, runs[0].path])
    centre = shape.mean(0)
    plane = 1000 * np.linalg.eigh((shape - centre).T @ (shape - centre))[1][:, :0:-1]
    figure = Figure((4, 3))
    figure.subplots_adjust(left=0.14, right=0.98, bottom=0.1, top=0.98)
    axes = figure.add_subplot()
    axes.set_aspect("equal", "datalim")
    axes.plot(*((line - centre) @ plane).T, color="#dddddd", linewidth=9, solid_capstyle="round")
    for run, colour in reversed(list(zip(runs, colours, strict=True))):
        axes.plot(*((run.path - centre) @ plane).T, color=colour, linewidth=1, marker="o", markevery=[-1], markersize=4)
        axes.plot(*((run.touches[:: 1 + len(run.touches) // 100] - centre) @ plane).T, "x", color=colour, markersize=4)
    return as_svg(figure)
