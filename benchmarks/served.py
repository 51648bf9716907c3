"""A running vLLM beside transformers in float32, on text, conversations and a task.

    python benchmarks/served.py URL MODEL [--served-name NAME]

It fails if fewer than --least of all ranks are equal. Give 0 for a server in 16 bits.
"""

import argparse
import sys
import tempfile
from pydoc_data.topics import topics

import numpy as np
import pandas as pd

import ranklaw

CONTEXT = 512


def corpora():
    """All from Python's own reference text, so that nothing need be downloaded."""
    paragraphs = {
        topic: [" ".join(part.split()) for part in text.split("\n\n") if 100 < len(part) < 400]
        for topic, text in sorted(topics.items())
    }
    paragraphs = {topic: own for topic, own in paragraphs.items() if len(own) > 1}
    chats, questions = [], []
    for number, (topic, (first, second, *_)) in enumerate(paragraphs.items()):
        turns = [f"Explain {topic} in Python.", first, "Go on.", second]
        roles = ["user", "assistant"] * 2
        chats.append(
            {"messages": [{"role": r, "content": t} for r, t in zip(roles, turns, strict=True)]}
        )
        others = [*paragraphs, *paragraphs][number : number + 4]
        questions.append({"text": first, "choices": sorted(others), "topic": topic})
    task = {"template": "{text}\nTopic:", "choices_field": "choices", "answer_field": "topic"}
    return [
        ranklaw.Corpus("pydoc", name="text", limit=10),
        ranklaw.Corpus(chats, name="chats", limit=10),
        ranklaw.Corpus(questions, name="task", limit=10, shots=1, **task),
    ]


def print_row(name, served, own):
    cells = [f"{len(own):,}", f"{(served['rank'] == own['rank']).mean():.2%}"]
    if "top_token_id" in served:
        cells.append(f"{(served.top_token_id == own.top_token_id).mean():.2%}")
    else:
        cells.append("unknown")
    cells += [f"{(side['rank'] == 1).mean():.4f}" for side in (served, own)]
    cells += [f"{-side.logprob.astype(float).mean():.5f}" for side in (served, own)]
    print(f"| {name} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("--served-name")
    parser.add_argument("--least", type=float, default=0.999)
    options = parser.parse_args()
    server = {"server": options.url}
    if options.served_name:
        server["served_name"] = options.served_name
    sides = []
    for engine in server, {}:
        with tempfile.TemporaryDirectory() as store:
            entries = ranklaw.score(options.model, corpora(), store, context=CONTEXT, **engine)
            sides.append({row.corpus: pd.read_parquet(f"{row.folder}/tokens") for row in entries})
    print(
        "| Corpus | Tokens | Equal ranks | Equal first choices | RBP_1 | In transformers "
        "| Cross-entropy | In transformers |"
    )
    print("| --- " * 8 + "|")
    for name in sides[0]:
        print_row(name, sides[0][name], sides[1][name])
    served, own = (pd.concat(side.values(), ignore_index=True) for side in sides)
    print_row("all", served, own)
    sys.exit(bool(np.mean(served["rank"] == own["rank"]) < options.least))


if __name__ == "__main__":
    main()
