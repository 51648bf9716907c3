"""Counts sliding windows of N tokens in which every rank is at most k."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ranklaw.analysis.stats.resampling import Array, Estimate, share
from ranklaw.analysis.views.view import View


@dataclass(frozen=True)
class Streaks:
    windows: Array  # [ns, units]
    successes: Array  # [ks, ns, units]

    def rate(self, k_index: int, n_index: int) -> Estimate:
        return share(self.successes[k_index, n_index], self.windows[n_index])


def count_streaks(view: View, ks: Sequence[int], ns: Sequence[int]) -> Streaks:
    """A window succeeds if the streak of hits at its last token is at least N long."""
    # With no limit on rank every token hits, which counts the windows themselves.
    limits = [np.iinfo(np.int32).max, *ks]
    counts = np.zeros((len(limits), len(ns), view.units), dtype=np.int64)
    carried, last_place = np.zeros(len(limits), dtype=np.int32), -1
    for chunk in view.read("rank", "position"):
        place = (chunk["document"].astype(np.int64) << 32) + chunk["position"]
        index = np.arange(len(place), dtype=np.int32)
        # Neither a new document nor a later turn of a conversation continues a streak.
        begins = place != np.append(last_place, place[:-1]) + 1
        tokens = view.total(chunk["unit"])
        after_begins = (index + 1) * begins - 1  # Times a mask is faster than np.where.
        for row, limit in enumerate(limits):
            # One more than the place of the last token that ends a streak, or 0 if there is none.
            ends = np.maximum((index + 1) * (chunk["rank"] > limit), after_begins)
            streak = index + 1 - np.maximum.accumulate(ends)
            is_ended = begins | (chunk["rank"] > limit)
            streak[: is_ended.argmax() if is_ended.any() else None] += carried[row]
            carried[row] = streak[-1]
            capped = np.minimum(streak, ns[-1])
            counts[row] += tokens - view.count_up_to(chunk["unit"], capped, [n - 1 for n in ns])
        last_place = place[-1]
    return Streaks(counts[0], counts[1:])
