"""Helpers that several test files share."""

import json
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pandas as pd
import tokenizers
import torch
from typer.testing import CliRunner

import ranklaw
from ranklaw.cli import app
from ranklaw.corpus import draw_sample

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "ranklaw"]
TEXTS = [topics["specialnames"][500 * n : 500 * n + 60 + 17 * n] for n in range(12)]


def stored_tokens(entry):
    """A measurement's rows as a user would read them, in the corpus's own order."""
    frame = pd.read_parquet(Path(entry.folder, "tokens"))
    return frame.sort_values("document_id", key=lambda ids: ids.str.zfill(9), kind="stable")


def score_tokens(model, corpus, **options):
    with tempfile.TemporaryDirectory() as store:
        (entry,) = ranklaw.score(model, corpus, store, progress=False, **options)
        return stored_tokens(entry)


@torch.no_grad()
def naive_scores(model, ids):
    """Rank, log-probability and first choice of ids[1:], from the model's own full logits."""
    ids = torch.tensor(ids)
    logits = model(input_ids=ids[None, :-1]).logits[0, 1 - len(ids) :].double()
    own = logits.gather(1, ids[1:, None])
    logprob = own[:, 0] - logits.logsumexp(1)
    return pd.DataFrame(
        {"rank": (logits >= own).sum(1), "logprob": logprob, "top": logits.argmax(1)}
    )


def assert_same_scores(ours, expected):
    """Ranks may differ by one at a rare near-tie."""
    np.testing.assert_allclose(ours["logprob"], expected["logprob"], atol=2e-4)
    gaps = np.abs(ours["rank"].to_numpy() - expected["rank"].to_numpy())
    assert gaps.max() <= 1
    assert gaps.mean() <= 0.01


def texts_of(source, **options):
    """The documents in the corpus's own order."""
    documents = list(draw_sample(ranklaw.Corpus(source, **options)).documents)
    order = np.random.default_rng(42).permutation(len(documents))
    return [documents[index].text for index in np.argsort(order)]


def write_jsonl(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def cli(*arguments, **options):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)


def cli_json(*arguments):
    result = cli(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def expected_scores(model, folder):
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    return pd.concat(naive_scores(model, tokenizer.encode(text).ids) for text in TEXTS)


def edit_config(folder, **changes):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
