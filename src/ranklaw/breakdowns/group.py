"""By the corpus's --group-field."""

import numpy as np
import pyarrow as pa

from ranklaw.breakdowns.declaration import Breakdown, Labels

NO_GROUP = "(no group)"


def _labels_of(groups: pa.ChunkedArray) -> Labels:
    if groups.null_count == len(groups):
        return np.zeros(len(groups), np.int32), [NO_GROUP]
    encoded = groups.fill_null(NO_GROUP).combine_chunks().dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


BREAKDOWN = Breakdown(
    column="group", labels_of=_labels_of, plural="groups", has_whole_documents=True
)
