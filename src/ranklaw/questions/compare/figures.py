"""Forest plots: a difference with its interval, for each corpus or each part of one."""

from collections.abc import Iterable

import numpy as np

from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import GREY, arrays, legend_entry, shortened
from ranklaw.grouping import grouped_by
from ranklaw.models.names import last_part
from ranklaw.quantities import format_size
from ranklaw.questions.common.phrases import by_subject
from ranklaw.questions.compare.difference import Difference
from ranklaw.questions.compare.sentences import leads_of
from ranklaw.results import Results
from ranklaw.traits import Quantity

_MOST_LINES = 16
_COLOURS = {"better": "#0072b2", "worse": "#d55e00"}


def suite_figures(answers: Iterable[Results[Difference]]) -> Figures:
    """For each pair that was compared on several corpora."""
    forests = []
    for rows in answers:
        if len(subjects := by_subject(rows, ["corpus"])) > 1:
            leads = list(leads_of(subjects).values())
            size = f" at {format_size(leads[0].params)}" if leads[0].params else ""
            alike = [row for row in leads if row.metric == leads[0].metric]
            forests.append((f"Each corpus{size}", alike))
    yield from _forests(forests).finish(
        "suite",
        "The difference on each corpus, the clearest first. A diamond stands for all of them.",
    )


def part_figures(answers: Iterable[Results[Difference]]) -> Figures:
    """For each pair and each breakdown."""
    forests = [
        (f"{corpus}, by {rows[0].by}", own)
        for rows in answers
        for corpus, own in grouped_by(rows, "corpus").items()
    ]
    yield from _forests(forests).finish("parts", "The difference in each part of the text.")


def _forests(forests: list[tuple[str, list[Difference]]]) -> Grid:
    """Each has a title, and rows of one metric with the clearest first."""
    grid = Grid(has_named_rows=True)
    for title, rows in forests:
        first, shown = rows[0], rows[:_MOST_LINES]
        is_rate = first.metric not in ("cross_entropy", "bits_per_byte")
        names = [first.model_b, first.model_a]
        models = [shortened(name if first.axis else last_part(name), 20) for name in names]
        x = str(Quantity(first.metric, first.k)) + (", in points" if is_rate else "")
        cut = f", the {len(shown)} clearest of {len(rows)}" if len(shown) < len(rows) else ""
        if not (panel := grid.panel(title + cut, " − ".join(models), x, "", log_y=False)):
            continue
        panel.set(xscale="linear", ylim=(len(shown) - 0.5, -0.5))
        values = np.array(arrays(shown, "difference", "difference_low", "difference_high"))
        for place, (row, (value, low, high)) in enumerate(
            zip(shown, values.T * (100 if is_rate else 1), strict=True)
        ):
            colour = _COLOURS.get(row.verdict or "", GREY)
            panel.plot(value, place, "D" if row.corpora else "o", color=colour)
            panel.hlines(place, low, high, color=colour)
        for verdict in dict.fromkeys(row.verdict for row in shown if row.verdict):
            legend_entry(panel, verdict, marker="o", ls="", color=_COLOURS.get(verdict, GREY))
        panel.axvline(0, color=GREY, lw=0.8)
        panel.locator_params("x", nbins=4)
        names = [shortened(row.label or row.corpus, 20) for row in shown]
        panel.set_yticks(range(len(shown)), names, fontsize=7.5)
    return grid
