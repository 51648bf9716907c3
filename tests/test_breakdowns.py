"""Where two models differ. Each part is checked against pandas on the stored tokens."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ranklaw
from ranklaw import Corpus, RanklawError
from ranklaw.breakdowns import BREAKDOWNS
from ranklaw.questions import headline
from support import ROOT, TEXTS
from synthetic import write_measurement
from tiny import save, tiny_model

ROWS = [{"text": text, "topic": "abc"[n % 3]} for n, text in enumerate(TEXTS * 2)]


@pytest.fixture(scope="module")
def store(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("parts")
    other = save(folder / "other", tiny_model(seed=1))
    ranklaw.divergence(
        {"a": model}, {"b": other}, Corpus(ROWS, group_field="topic"), folder / "store"
    )
    return folder / "store"


def labelled(store, model, by):
    (entry,) = ranklaw.measurements(store).where(model=model)
    tokens = pd.read_parquet(f"{entry.folder}/tokens")
    if by == "position":
        bounds = 2 ** np.arange(10)
        names = ["1", "2", *(f"{low + 1}-{2 * low}" for low in bounds[1:-1])]
        return tokens.assign(part=pd.cut(tokens.context, [0, *bounds], labels=names).astype(str))
    if by == "group":
        return tokens.assign(part=tokens.group)
    patterns = {
        "whitespace": r"\s+$",
        "word start": r"\s.*[A-Za-z]",
        "word rest": ".*[A-Za-z]",
        "number": r".*\d",
    }
    is_of = [tokens.text.str.match(pattern) for pattern in patterns.values()]
    return tokens.assign(part=np.select(is_of, list(patterns), "punctuation"))


@pytest.mark.parametrize("by", BREAKDOWNS)
def test_each_part_is_what_its_tokens_give_and_the_parts_add_up(store, by):
    a, b = (labelled(store, model, by) for model in "ab")
    parts = b.assign(gap=a.logprob - b.logprob, kept=b["rank"] <= 9).groupby("part")

    def of(rows, key):
        return {getattr(row, by): getattr(row, key) for row in rows}

    def mean(column):
        return pytest.approx(parts[column].mean().to_dict(), abs=1e-5)

    rows = ranklaw.compare("a", "b", store=store, by=by, metric="cross_entropy").differences
    assert of(rows, "difference") == mean("gap")
    assert of(rows, "tokens") == parts.size().to_dict()
    assert of(rows, "share") == pytest.approx(
        (parts.gap.sum() / parts.gap.sum().sum()).to_dict(), abs=1e-4
    )
    assert of(ranklaw.metrics(store, 9, by=by).where(model="b"), "rbp") == mean("kept")
    assert of(ranklaw.sampling(store, top_k=9, by=by).where(model="b"), "coverage") == mean("kept")
    assert of(ranklaw.divergence(store, by=by, min_context=0), "kl") == mean("kl")


@pytest.mark.parametrize(
    ("texts", "kinds"),
    [
        ([" the", "ing", " Émile", "'s"], ["word start", "word rest", "word start", "word rest"]),
        (
            [" 42", "3", "\n\n", " (", "…"],
            ["number", "number", "whitespace", "punctuation", "punctuation"],
        ),
        ([" мир", "語", "", "’", ""], ["other scripts"] * 3 + ["punctuation"] * 2),
    ],
)
def test_kinds(texts, kinds):
    numbers, names = BREAKDOWNS["kind"].labels_of(pa.chunked_array([texts]))
    assert [names[number] for number in numbers] == kinds


def test_first_tokens_are_left_out_where_asked_and_from_a_divergence(store):
    tokens = labelled(store, "b", "group")
    assert ranklaw.divergence(store)[0].kl == pytest.approx(tokens.query("context > 1").kl.mean())
    later = tokens.query("context >= 20")
    (row,) = ranklaw.metrics(store, 1, min_context=20).where(model="b")
    assert (row.tokens, row.cross_entropy) == (len(later), pytest.approx(-later.logprob.mean()))
    assert ranklaw.compare("a", "b", store=store, min_context=20).differences[0].tokens == len(
        later
    )
    with pytest.raises(RanklawError, match="Lower --min-context"):
        ranklaw.metrics(store, min_context=10_000)


def test_each_part_has_the_law_of_its_own_metrics(lawful_store):
    measured = ranklaw.metrics(lawful_store, 1, by="position").to_frame()
    expected = ranklaw.fit(measured.query("position == '65-128'"), metric="rbp")[0].alpha
    (law,) = ranklaw.fit(lawful_store, 1, metric="rbp", by="position").where(position="65-128")
    assert (law.alpha, law.tokens) == (pytest.approx(expected), 80 * 64)
    assert (
        len(ranklaw.forecast(lawful_store, 1, size="1B", by="position"))
        == measured.position.nunique()
    )


@pytest.mark.parametrize(("late_harm", "standout"), [(0, None), (40, "position 65-128")])
def test_a_part_stands_out_only_if_it_clearly_does(tmp_path, late_harm, standout):
    ranks = np.random.default_rng(0).integers(1, 50, (2, 60, 128))
    ranks[1] += 2
    ranks[1, :, 64:] += late_harm
    for model, own in zip("ab", ranks, strict=True):
        write_measurement(tmp_path, own, model=model)
    rows = ranklaw.compare("a", "b", store=tmp_path).differences
    assert rows.where(metric="cross_entropy")[0].standout == standout
    assert ("stands out" in headline(rows)) == bool(standout)


def test_the_first_releases_store_breaks_down():
    store = ROOT / "tests" / "data" / "store-v1"
    parts = ranklaw.metrics(store, 1, by="kind")
    assert sum(row.tokens for row in parts) == sum(row.tokens for row in ranklaw.metrics(store, 1))
