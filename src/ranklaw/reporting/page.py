"""Writes the report: one self-contained page, and its figures and tables as files."""

import base64
import csv
import re
import tempfile
from collections import defaultdict
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from ranklaw import paper
from ranklaw.drawing.grid import Drawn, Figures
from ranklaw.errors import listing, merged
from ranklaw.files.report_files import FINDINGS, PAGE, replace_report
from ranklaw.grouping import grouped, grouped_by
from ranklaw.models.names import short_name
from ranklaw.printable import printable
from ranklaw.quantities import format_size
from ranklaw.questions import headline
from ranklaw.questions.common.columns import Column
from ranklaw.questions.common.question import Rows
from ranklaw.questions.fit.over_size import Law
from ranklaw.questions.tradeoff import Tradeoff
from ranklaw.reporting.contents import Report
from ranklaw.reporting.markdown import markdown
from ranklaw.reporting.shades import SHADES, shade_of
from ranklaw.reporting.tabulation import tabulate
from ranklaw.reporting.topics import Section, Topic
from ranklaw.results import Results

_FORMULA_STARTS = ("=", "+", "-", "@")
_MOST_FINDINGS = 5
_OF_PAIRS = Topic.PAIRS, Topic.RECIPES  # A sentence is about one pair.
_COMMAND = re.compile(r"`((?:ranklaw|pip|score|forecast|divergence)\b[^`]*)`")


def draw(report: Report) -> Figures:
    for section in report.sections:
        yield from _figures(section)


def _figures(section: Section) -> Figures:
    from ranklaw.drawing.figure import styled  # Only now is matplotlib needed.

    if section.answers:
        with styled():
            yield from section.figures


def write(report: Report, folder: Path, source: Path | None = None) -> Path:
    """It is drafted first, since only then are the names of all its files known."""
    with tempfile.TemporaryDirectory() as draft:
        _write_draft(report, Path(draft))
        replace_report(folder, Path(draft), source)
    return folder / PAGE


def _write_draft(report: Report, folder: Path) -> None:
    for part in "figures", "tables":
        (folder / part).mkdir()
    images = {}
    for section in report.sections:
        if section.answers:
            _write_csv(section.answers.rows, folder / "tables" / f"{section.table}.csv")
        images[section.table] = [_saved(drawn, folder / "figures") for drawn in _figures(section)]
    findings = (_longest_first(section.answers[0].rows) for section in _leading(report))
    blocks = "\n".join(markdown(rows, is_full=False) for rows in findings)
    (folder / FINDINGS).write_text(blocks, encoding="utf-8")
    (folder / PAGE).write_text(_render(report, images), encoding="utf-8")


def _saved(drawn: Drawn, folder: Path) -> dict[str, Any]:
    """Writes its files, and gives what the page needs of it."""
    name, caption, figure = drawn
    svg = figure.render("svg")
    (folder / f"{name}.svg").write_bytes(svg)
    (folder / f"{name}.png").write_bytes(figure.render("png"))
    return {
        "name": name,
        "caption": caption,
        "data": base64.b64encode(svg).decode(),
        "size": figure.get_size_inches(),
        "cells": figure.cells,
    }


def _write_csv(rows: Rows, path: Path) -> None:
    def inert(value: object) -> object:
        """A spreadsheet would run a name that begins like a formula."""
        if not isinstance(value, str):
            return value
        return f"'{printable(value)}" if value.startswith(_FORMULA_STARTS) else printable(value)

    records = rows.to_records()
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
    environment.filters |= {
        "printable": printable,
        "size": format_size,
        "shade": shade_of,
        "commands": _with_commands,
    }
    shown = [section for section in report.sections if section.answers]
    findings = []
    for section in _leading(report):
        own = images[section.table]
        findings.append((section, own[:1]))
        images[section.table] = own[1:]
    return environment.get_template("report.html.jinja").render(
        report=report,
        title=printable(_title(report)),
        notes=_notes_by_topic(report),
        findings=findings,
        sections=shown,
        topics=Topic,
        images=images,
        shades=SHADES,
        sentence=lambda section: printable(
            headline(
                _longest_first(
                    section.answers[0].rows if section.topic in _OF_PAIRS else section.answers.rows
                )
            )
        ),
        tabulate=lambda rows: tabulate(rows, _published(rows)),
        version=version("ranklaw"),
    )


def _leading(report: Report) -> list[Section]:
    """A forecast that nobody asked for leads only if nothing else does."""
    leading = [
        section for section in report.sections if section.answers and section.lead is not None
    ]
    if not report.is_planned:
        leading = [section for section in leading if not section.is_a_guess] or leading
    places = grouped_by(leading, "lead")  # Of sections with the same place, only the first leads.
    return [places[lead][0] for lead in sorted(places)][:_MOST_FINDINGS]


def _title(report: Report) -> str:
    """What was measured, and on what."""
    rows = [row for section in report.sections for row in section.answers.rows]
    corpora = dict.fromkeys(row.corpus for row in rows if not getattr(row, "corpora", None))
    models = dict.fromkeys(short_name(found.manifest.model.name) for found in report.measurements)
    families = dict.fromkeys(row.family for row in rows if hasattr(row, "family"))
    subjects = models if 0 < len(models) <= 3 or not families else families
    return f"{_in_words(list(subjects))} on {_in_words(list(corpora))}"


def _in_words(names: list[str]) -> str:
    if 1 < len(names) <= 4:
        return f"{', '.join(names[:-1])} and {names[-1]}"
    return listing(names or ["Runs"], most=3)


def _notes_by_topic(report: Report) -> dict[Topic | None, list[str]]:
    """A note that several topics share, or that none has, goes under None."""
    topics = defaultdict(set)
    for section in report.sections:
        for message in (message for answer in section.answers for message in answer.notes):
            topics[message].add(section.topic)
    only_topic = {message: own.pop() for message, own in topics.items() if len(own) == 1}
    return {topic: merged(own) for topic, own in grouped(report.notes, only_topic.get).items()}


def _with_commands(note: str) -> Markup:
    return Markup(_COMMAND.sub(r"<code>\1</code>", str(escape(printable(note)))))


def _longest_first(rows: Rows) -> Rows:
    """A sentence is about the first ladder, which should be the one with the most to say."""

    def weight(ladder: list[Any]) -> tuple[int, int, int]:
        return getattr(ladder[0], "models", 0), getattr(ladder[0], "backtests", 0), len(ladder)

    if not hasattr(rows[0], "family") or getattr(rows[0], "versus", None):
        return rows
    ladders = sorted(grouped_by(rows, "corpus", "family").values(), key=weight, reverse=True)
    return Results(chain(*ladders))


def _published(rows: Rows) -> dict[Column, list[Any]]:
    column = Column("paper", "paper: α, R²", "{0[0]:.3f}, {0[1]:.3f}")
    if isinstance(rows[0], Law):
        is_theirs = [row.metric in ("rbp", "cross_entropy") for row in rows]
        laws = [paper.law_over_size(row.corpus, row.family, row.k) for row in rows]
        return {column: laws} if all(is_theirs) else {}
    if isinstance(rows[0], Tradeoff):
        return {column: [paper.law_over_k(row.corpus, row.model) for row in rows]}
    return {}
