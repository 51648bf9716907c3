"""Writes the report: one self-contained page, and its figures and tables as files."""

import base64
import csv
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl

from ranklaw.analysis.laws.series import published
from ranklaw.analysis.results import Results
from ranklaw.printable import printable
from ranklaw.quantities import format_size
from ranklaw.reporting.figures import planning, scaling, serving, tokens
from ranklaw.reporting.figures.canvas import Figures, style
from ranklaw.reporting.findings import findings, longest_first
from ranklaw.reporting.headlines import headline
from ranklaw.reporting.layouts import Column
from ranklaw.reporting.shades import SHADES, shade_of
from ranklaw.reporting.study import Study
from ranklaw.reporting.tabulation import tabulate

# Each drawing, with the names of the figures that it may give.
_DRAWINGS = {
    serving.divergence_figures: "divergence",
    planning.joint_figures: "joint_law|frontier|joint_backtests",
    scaling.law_figures: "law_greedy|law_moderate_k|law_large_k|law_cross_entropy",
    scaling.forecast_figures: "forecast|task_forecast",
    scaling.sweep_figures: "sweep|surface",
    scaling.tradeoff_figures: "law_over_k",
    serving.sampling_figures: "sampling",
    tokens.emergence_figures: r"emergence_\d+",
    tokens.streak_figures: "streaks",
    tokens.lognormal_figures: "lognormal_losses|lognormal_parameters",
    tokens.distribution_figures: "rank_distributions",
    tokens.answer_figures: "answers",
    tokens.position_figures: "positions",
}
_OUR_FIGURES = re.compile(rf"({'|'.join(_DRAWINGS.values())})\.(svg|png)")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def draw(study: Study) -> Figures:
    with mpl.rc_context(style()):
        for drawing in _DRAWINGS:
            yield from drawing(study)


def write(study: Study, folder: Path) -> Path:
    for part in "figures", "tables":
        (folder / part).mkdir(parents=True, exist_ok=True)
    images = {}
    for name, figure in draw(study):
        svg = figure.render("svg")
        (folder / "figures" / f"{name}.svg").write_bytes(svg)
        (folder / "figures" / f"{name}.png").write_bytes(figure.render("png"))
        data = base64.b64encode(svg).decode()
        images[name] = {"data": data, "size": figure.get_size_inches(), "cells": figure.cells}
    for path in (folder / "figures").iterdir():
        if _OUR_FIGURES.fullmatch(path.name) and path.stem not in images:
            path.unlink()
    for name, results in study.tables.items():
        if results:
            _write_csv(results, folder / "tables" / f"{name}.csv")
        else:
            (folder / "tables" / f"{name}.csv").unlink(missing_ok=True)
    page = folder / "report.html"
    page.write_text(_render(study, images), encoding="utf-8")
    return page


def _write_csv(results: Results[Any], path: Path) -> None:
    def inert(value: object) -> object:
        """A spreadsheet would run a name that begins like a formula."""
        return (
            f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
        )

    records = results.to_records()
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(records[0])
        writer.writerows(map(inert, record.values()) for record in records)


def _render(study: Study, images: dict[str, dict[str, Any]]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ranklaw.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "printable": printable,
        "size": format_size,
        "shade": shade_of,
        "headline": lambda rows: printable(headline(longest_first(rows))),
    }
    paper = Column("paper", "paper: α, R²", "{0[0]:.3f}, {0[1]:.3f}")
    over_size = [published.law_over_size(row.corpus, row.family, row.k) for row in study["laws"]]
    over_k = [published.law_over_k(row.corpus, row.model) for row in study["tradeoffs"]]
    return environment.get_template("report.html.jinja").render(
        study=study,
        t=study.tables,
        images=images,
        findings=findings(study),
        shades=SHADES,
        tabulate=tabulate,
        paper_over_size={paper: over_size},
        paper_over_k={paper: over_k},
        version=version("ranklaw"),
    )
