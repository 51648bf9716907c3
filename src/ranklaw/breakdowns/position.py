"""By how many tokens the model could see."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ranklaw.breakdowns.declaration import Breakdown, Labels


def doubling_bins(counts: NDArray[Any]) -> NDArray[Any]:
    """1, 2, 3-4, 5-8 and so on, as 0, 1, 2, 3."""
    return np.frexp(np.maximum(counts, 1) - 1.0)[1]


def bin_label(index: int) -> str:
    return str(2**index) if index < 2 else f"{2 ** (index - 1) + 1}-{2**index}"


def _labels_of(contexts: pa.ChunkedArray) -> Labels:
    bins = doubling_bins(contexts.to_numpy())
    return bins, [bin_label(index) for index in range(bins.max(initial=0) + 1)]


BREAKDOWN = Breakdown(
    column="context",
    labels_of=_labels_of,
    plural="ranges of position",
    order=lambda label: int(label.split("-")[0]),
    labels_are_names=False,
)
