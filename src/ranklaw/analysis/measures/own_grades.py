"""Grades multiple choice that lm-eval did not pose, by its rules for `acc` and `acc_norm`."""

import numpy as np

from ranklaw.grades import Grade
from ranklaw.store import Measurement


def grades_from_tokens(measurement: Measurement) -> list[Grade]:
    if "choice" not in measurement.manifest.columns:
        return []
    import pandas as pd

    keys = ["document", "choice", "choice_characters", "is_answer"]
    tables = (table.to_pandas() for table in measurement.read([*keys, "logprob"]))
    sums = pd.concat(rows.astype({"logprob": float}).groupby(keys).sum() for rows in tables)
    choices = sums.groupby(keys).sum().reset_index()  # A choice may span tables.
    counts = choices.groupby("document").size()
    scores = {"acc": choices.logprob, "acc_norm": choices.logprob / choices.choice_characters}
    grades = []
    for metric, score in scores.items():
        winners = score.groupby(choices.document).idxmax()  # The first of equals wins.
        is_right = choices.is_answer[winners]
        grades.append(
            Grade(
                task=measurement.manifest.corpus.name,
                metric=metric,
                aggregation="mean",
                value=float(is_right.mean()),
                higher_is_better=True,
                chance=float(np.mean(1 / counts)),
                size=len(counts),
                documents=counts.index.tolist(),
                results=is_right.tolist(),
            )
        )
    return grades
