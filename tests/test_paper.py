"""Real models, against the paper's points and against float64."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import ranklaw
from ranklaw.paper import FOLDER as PAPER
from support import TEXTS, naive_scores, score_tokens

pytestmark = pytest.mark.hub

MODEL = "EleutherAI/pythia-70m"


@pytest.mark.slow
def test_pythia_70m_on_humaneval_gives_the_published_points(shared, tmp_path):
    corpus = ranklaw.Corpus(
        shared / "corpora/humaneval.jsonl", fields=["prompt", "canonical_solution"]
    )
    ranklaw.score(MODEL, corpus, tmp_path, truncate=True)
    ours = ranklaw.metrics(tmp_path, [1, 10, 50, 100]).to_frame()
    both = ours.merge(
        pd.read_csv(PAPER / "points.csv"), on=["corpus", "family", "model", "params", "k"]
    )
    assert both.tokens.tolist() == [33_233] * 4
    np.testing.assert_allclose(-np.log(both.rbp), both.neg_log_rbp, rtol=0.002)


def test_ranks_agree_with_float64_at_least_as_often_as_plain_float32():
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)

    def plain_ranks(dtype):
        model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)
        return np.concatenate(
            [naive_scores(model, tokenizer(text).input_ids)["rank"] for text in TEXTS]
        )

    truth, ours = plain_ranks(torch.float64), score_tokens(MODEL, TEXTS)["rank"]
    assert (ours != truth).sum() <= (plain_ranks(torch.float32) != truth).sum()
