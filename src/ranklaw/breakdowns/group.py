"""By the corpus's --group-field."""

from typing import Any

from ranklaw.breakdowns.declaration import Breakdown, Labels

NO_GROUP = "(no group)"


def _labels_of(groups: Any) -> Labels:
    import numpy as np

    if groups.null_count == len(groups):
        return np.zeros(len(groups), np.int32), [NO_GROUP]
    encoded = groups.fill_null(NO_GROUP).combine_chunks().dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


BREAKDOWN = Breakdown(
    column="group", labels_of=_labels_of, plural="groups", has_whole_documents=True
)
