"""Tasks beside lm-eval, on the same rows and prompts: the numbers, and the time.

    python benchmarks/tasks.py lambada.jsonl piqa.jsonl

Needs the `benchmark` extra. lm-eval gets the best of three batch sizes.
"""

import argparse
import tempfile
import time

import numpy as np
import pandas as pd

import ranklaw
from ranklaw.corpus import draw_sample
from scorers import LmEval, Ranklaw

CONTEXT = 1024


def timed(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def compare(title, corpus, ours, theirs):
    documents = list(draw_sample(corpus).documents)
    examples = [[choice for choice, _ in d.choices] or [d] for d in documents]
    pairs = [(e.text[: e.answer_start], e.text[e.answer_start :]) for own in examples for e in own]
    some = pairs[: max(32, len(pairs) // 16)]
    batch_size = min([1, 4, 16], key=lambda size: timed(theirs.loglikelihood, some, size)[1])
    results, their_seconds = timed(theirs.loglikelihood, pairs, batch_size)
    logprobs, is_greedy = np.array(results).T
    with tempfile.TemporaryDirectory() as store:
        measurement, our_seconds = timed(ours.store, corpus, store)
        tokens = pd.read_parquet(measurement.shard_folder)
        if corpus.choices_field:
            (row,), sums = (
                ranklaw.choices(store),
                tokens.groupby(["document", "choice"]).logprob.sum(),
            )
            found, scores = [row.accuracy, row.accuracy_norm], logprobs.reshape(len(documents), -1)
            lengths = [[len(text) for _, text in d.choices] for d in documents]
            right = [d.right_choice for d in documents]
            expected = [np.mean(s.argmax(1) == right) for s in (scores, scores / lengths)]
        else:
            sums = tokens[tokens.is_answer].groupby("document").logprob.sum()
            found, expected = [ranklaw.answers(store, 1)[0].rate], [is_greedy.mean()]
    gaps = np.abs(sums - logprobs)
    cells = [
        title,
        len(documents),
        *(", ".join(map("{:.3f}".format, x)) for x in (found, expected)),
    ]
    cells += [
        f"{gaps.median():.0e}",
        f"{gaps.max():.0e}",
        f"{our_seconds:.1f}",
        f"{their_seconds:.1f}",
    ]
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lambada")
    parser.add_argument("piqa")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--limit", type=int, default=100)
    options = parser.parse_args()
    ours, theirs = Ranklaw(options.model, CONTEXT), LmEval(options.model, CONTEXT)
    ours.score(["One call, so that nothing is timed cold."], None)
    piqa = {
        "template": "Question: {goal}\nAnswer:",
        "choices_field": "choices",
        "answer_field": "label",
    }
    print("| Task | Rows | Accuracy | lm-eval's | Median gap | Largest | Seconds | lm-eval's |")
    print("| --- " * 8 + "|")
    for title, source, settings in [
        ("LAMBADA", options.lambada, {"template": "{prompt}", "answer_field": "answer"}),
        ("PIQA", options.piqa, piqa),
        ("PIQA, five shots", options.piqa, {**piqa, "shots": 5}),
    ]:
        compare(title, ranklaw.Corpus(source, limit=options.limit, **settings), ours, theirs)


if __name__ == "__main__":
    main()
