"""Writes the report: one self-contained page, and its figures and tables as files."""

import base64
import csv
import math
import re
from collections import defaultdict
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import jinja2
import matplotlib as mpl

from ranklaw import paper
from ranklaw.drawing.canvas import Figures, grouped, style
from ranklaw.printable import printable
from ranklaw.quantities import format_size
from ranklaw.questions import headline, layout_of
from ranklaw.questions.columns import Column
from ranklaw.questions.question import Exhibit, Rows
from ranklaw.reporting.asking import EXHIBITS, Report
from ranklaw.reporting.shades import SHADES, shade_of
from ranklaw.reporting.tabulation import tabulate
from ranklaw.reporting.topics import TOPICS
from ranklaw.results import Results

_CAPTIONS = {name: text for _, one in EXHIBITS.values() for name, text in one.figures.items()}
_FORMULA_STARTS = ("=", "+", "-", "@")
_MOST_FINDINGS = 5


def draw(report: Report) -> Figures:
    with mpl.rc_context(style()):
        for table, (_, exhibit) in EXHIBITS.items():
            if exhibit.drawing and report[table]:
                yield from resolve_name(f"ranklaw.drawing.{exhibit.drawing}")(report[table], report)


def write(report: Report, folder: Path) -> Path:
    for part in "figures", "tables":
        (folder / part).mkdir(parents=True, exist_ok=True)
    for path in (folder / "figures").iterdir():
        if path.suffix in (".svg", ".png") and _kind(path.stem) in _CAPTIONS:
            path.unlink()
    images = defaultdict(list)
    for name, figure in draw(report):
        svg = figure.render("svg")
        (folder / "figures" / f"{name}.svg").write_bytes(svg)
        (folder / "figures" / f"{name}.png").write_bytes(figure.render("png"))
        images[_kind(name)].append(
            {
                "name": name,
                "caption": _CAPTIONS[_kind(name)],
                "data": base64.b64encode(svg).decode(),
                "size": figure.get_size_inches(),
                "cells": figure.cells,
            }
        )
    for table in EXHIBITS:
        _write_csv(report[table], folder / "tables" / f"{table}.csv")
    page = folder / "report.html"
    page.write_text(_render(report, images), encoding="utf-8")
    return page


def _kind(figure: str) -> str:
    """Several figures of one kind are numbered."""
    return re.sub(r"_\d+$", "", figure)


def _write_csv(rows: Rows, path: Path) -> None:
    def inert(value: object) -> object:
        """A spreadsheet would run a name that begins like a formula."""
        if not isinstance(value, str):
            return value
        return "'" * value.startswith(_FORMULA_STARTS) + printable(value)

    if not (records := rows.to_records()):
        path.unlink(missing_ok=True)
        return
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(records[0])
        writer.writerows(map(inert, record.values()) for record in records)


def _render(report: Report, images: dict[str, list[dict[str, Any]]]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ranklaw.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"printable": printable, "size": format_size, "shade": shade_of}
    shown = [exhibit for table, (_, exhibit) in EXHIBITS.items() if report[table]]
    shown.sort(key=lambda exhibit: exhibit.lead or math.inf)
    findings = []
    for exhibit in _leading(shown):
        kind = next((kind for kind in exhibit.figures if kind in images), "")
        findings.append((exhibit, images.pop(kind, [])))
    return environment.get_template("report.html.jinja").render(
        report=report,
        findings=findings,
        exhibits=shown,
        topics=TOPICS,
        images=images,
        shades=SHADES,
        sentence=lambda exhibit: printable(headline(_longest_first(report[exhibit.table]))),
        tabulate=lambda rows: tabulate(rows, _published(rows)),
        version=version("ranklaw"),
    )


def _leading(shown: list[Exhibit]) -> list[Exhibit]:
    """Of exhibits with the same place, only the first leads."""
    places = {exhibit.lead: exhibit for exhibit in reversed(shown) if exhibit.lead}
    return [places[lead] for lead in sorted(places)][:_MOST_FINDINGS]


def _longest_first(rows: Rows) -> Rows:
    """A sentence is about the first ladder, which should be the one with the most to say."""

    def weight(ladder: list[Any]) -> tuple[int, int, int]:
        return getattr(ladder[0], "models", 0), getattr(ladder[0], "backtests", 0), len(ladder)

    if not hasattr(rows[0], "family"):
        return rows
    ladders = sorted(grouped(rows, "corpus", "family").values(), key=weight, reverse=True)
    return Results(chain(*ladders))


def _published(rows: Rows) -> dict[Column, list[Any]]:
    column = Column("paper", "paper: α, R²", "{0[0]:.3f}, {0[1]:.3f}")
    if layout_of(rows).row == "Law":
        is_theirs = [row.metric in ("rbp", "cross_entropy") for row in rows]
        laws = [paper.law_over_size(row.corpus, row.family, row.k) for row in rows]
        return {column: laws} if all(is_theirs) else {}
    if layout_of(rows).row == "Tradeoff":
        return {column: [paper.law_over_k(row.corpus, row.model) for row in rows]}
    return {}
