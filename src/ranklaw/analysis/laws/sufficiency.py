"""Whether a series has enough runs for a law, and if not, what is lacking."""

from collections.abc import Iterable

from ranklaw.analysis.series.points import Series
from ranklaw.analysis.series.shapes import allows_joint_law, joint_lack
from ranklaw.analysis.stats.forms import FORMS
from ranklaw.errors import NotApplicableError, listing, note

Method = str  # "calibrated", or the name of a plain form.

TESTABLE_SIZES = 3  # A line through fewer fits perfectly, whatever the truth.


def fewest_sizes(method: Method) -> int:
    return FORMS[method].fewest_sizes if method in FORMS else 2


def is_enough(series: Series, method: Method) -> bool:
    if series.is_joint:
        return allows_joint_law(series)
    return series.usable().distinct_sizes >= fewest_sizes(method)


def sufficient(all_series: Iterable[Series], method: Method) -> list[Series]:
    """The usable part of each series that has enough. All that is left out gets a note."""
    kept, needed = [], fewest_sizes(method)
    for series in all_series:
        if series.distinct_sizes < needed and not series.is_joint:
            count = series.distinct_sizes
            note(f"{series} has {count} size(s), and this fit needs {needed}.", about=series)
            continue
        usable = series.usable()
        _note_extremes(series, is_fitted=is_enough(series, method))
        if is_enough(series, method):
            kept.append(usable)
        elif series.is_joint and usable.points:
            note(
                f"{series}: the runs cannot separate size from training tokens, since "
                f"{joint_lack(usable)}.",
                about=series,
            )
    return kept


def note_untestable(all_series: list[Series]) -> None:
    for series in all_series:
        if series.distinct_sizes == TESTABLE_SIZES - 1:
            note(
                f"{series}: a line through two sizes fits perfectly whatever the truth, "
                "so it has no R² or interval. Add a third size.",
                about=series,
            )


def too_few_sizes(method: Method) -> NotApplicableError:
    return NotApplicableError(
        f"No family has {fewest_sizes(method)} usable sizes on the same documents and settings. "
        "Score more sizes, or several under one --family, or fit checkpoints with --axis."
    )


def _note_extremes(series: Series, is_fitted: bool) -> None:
    if unusable := [point.model for point in series.points if not point.is_usable]:
        left_out = listing(unusable) if len(unusable) < len(series.points) else "every model"
        extreme = "perfect or no better than chance" if series.chance else "exactly 0 or 1"
        note(
            f"{series}: {series.quantity} is {extreme} for {left_out}, "
            f"so the fit is {'without them' if is_fitted else 'not made'}.",
            about=series.quantity,
        )
