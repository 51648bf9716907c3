"""By how many tokens the model could see."""

import numpy as np
import pyarrow as pa

from ranklaw.analysis.stats.resampling import Array
from ranklaw.analysis.views.breakdowns.breakdown import Breakdown, Labels


def doubling_bins(counts: Array) -> Array:
    """1, 2, 3-4, 5-8 and so on, as 0, 1, 2, 3."""
    return np.frexp(np.maximum(counts, 1) - 1.0)[1]


def bin_label(index: int) -> str:
    return str(2**index) if index < 2 else f"{2 ** (index - 1) + 1}-{2**index}"


def _labels_of(contexts: pa.ChunkedArray) -> Labels:
    bins = doubling_bins(contexts.to_numpy())
    return bins, [bin_label(index) for index in range(bins.max(initial=0) + 1)]


BREAKDOWN = Breakdown("position", "context", _labels_of, lambda label: int(label.split("-")[0]))
