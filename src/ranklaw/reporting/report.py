"""Writes the report: one self-contained page, and its figures and tables as files."""

import base64
import csv
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl

from ranklaw.analysis.laws import published
from ranklaw.analysis.results import Results
from ranklaw.printable import printable
from ranklaw.quantities import format_size
from ranklaw.reporting.figures import scaling, tokens
from ranklaw.reporting.figures.canvas import STYLE, Figures
from ranklaw.reporting.findings import findings
from ranklaw.reporting.layouts import Column, tabulate
from ranklaw.reporting.shades import SHADES, shade_of
from ranklaw.reporting.study import Study

_DRAWINGS = (
    scaling.law_figures,
    scaling.sweep_figures,
    scaling.tradeoff_figures,
    scaling.forecast_figures,
    tokens.emergence_figures,
    tokens.streak_figures,
    tokens.lognormal_figures,
    tokens.distribution_figures,
    tokens.parameter_figures,
    tokens.answer_figures,
    tokens.position_figures,
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def draw(study: Study) -> Figures:
    with mpl.rc_context(STYLE):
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
        images[name] = {"data": base64.b64encode(svg).decode(), "inches": figure.get_figwidth()}
    for name, results in _all_results(study).items():
        if results:
            _write_csv(results, folder / "tables" / f"{name}.csv")
    page = folder / "report.html"
    page.write_text(_render(study, images), encoding="utf-8")
    return page


def _all_results(study: Study) -> dict[str, Results[Any]]:
    tables = {name: value for name, value in vars(study).items() if isinstance(value, Results)}
    differences = (row for comparison in study.comparisons for row in comparison.differences)
    return tables | {"comparisons": Results(differences)}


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
    environment.filters |= {"printable": printable, "size": format_size, "shade": shade_of}
    paper = Column("paper", "paper: α, R²", "{0[0]:.3f}, {0[1]:.3f}")
    return environment.get_template("report.html.jinja").render(
        study=study,
        images=images,
        findings=findings(study),
        shades=SHADES,
        tabulate=tabulate,
        paper_over_size={
            paper: [published.law_over_size(r.corpus, r.family, r.k) for r in study.laws]
        },
        paper_over_k={paper: [published.law_over_k(r.corpus, r.model) for r in study.tradeoffs]},
        version=version("ranklaw"),
    )
