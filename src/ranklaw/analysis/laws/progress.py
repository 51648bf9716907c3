"""Reads each run's checkpoints as a series of their own."""

from dataclasses import replace

from ranklaw.analysis.laws.schedules import is_a_run
from ranklaw.analysis.series.loading import load_series
from ranklaw.analysis.series.points import Series
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.views.source import Source
from ranklaw.errors import NotApplicableError, RanklawError, collected_notes, note
from ranklaw.traits import PROGRESS_AXES


def runs_in_progress(source: Source, request: Request) -> list[Series]:
    """Over the axis that was asked for, or else over tokens or steps. Empty if it has no runs."""
    axes = [request.axis] if request.axis in PROGRESS_AXES else PROGRESS_AXES
    for axis in axes:
        with collected_notes() as notes:
            try:
                all_series = load_series(
                    source, replace(request, axis=axis, by_run=True, joint=False)
                )
            except RanklawError as error:
                if isinstance(error, NotApplicableError) or source.is_store:
                    continue
                raise
        if runs := list(filter(is_a_run, all_series)):
            for message in notes:
                note(message)
            for name in {str(series) for series in all_series} - set(map(str, runs)):
                note(f"{name} has too few checkpoints for a forecast. It takes three.", about=name)
            return runs
    return []
