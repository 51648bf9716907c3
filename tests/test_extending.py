"""Each way of extending ranklaw in docs/contributing.md, tried on a copy of the source."""

import json
import math
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ranklaw
from support import COMMAND, stored_tokens

pytestmark = pytest.mark.slow

BREAKDOWN = """
from ranklaw.breakdowns.declaration import Breakdown

BREAKDOWN = Breakdown(
    column="position",
    labels_of=lambda positions: (positions.to_numpy() % 2, ["even", "odd"]),
    plural="parities",
)
"""
LAYOUT = """
from dataclasses import replace

from ranklaw.tables.layouts.layout import Layout


def _rows(records):
    for record in records:
        for size, loss in record["losses_by_size"]:
            yield replace(record, values={"params": size, "cross_entropy": loss})


LAYOUT = Layout(lambda first: "losses_by_size" in first, _rows)
"""
FORM = """
import numpy as np

from ranklaw.analysis.stats.curves import LawForm

FORM = LawForm(
    name="parabola",
    formula=np.polyval,
    guesses=lambda log_size, log_loss: [[0, 0, 0]],
    fewest_sizes=3,
)
"""
ENGINE = """
from contextlib import contextmanager, nullcontext

import numpy as np

from ranklaw.scoring.run.engine import ALONE, Engine, Prepared, Served
from ranklaw.scoring.text.context import ContextLimit
from ranklaw.scoring.text.tokenizer import NoTokenizer
from ranklaw.store import ModelInfo


class _Halving(Prepared):
    def __init__(self, name, source, settings):
        self.tokenizer, self.settings = NoTokenizer(name, "Give ids."), settings
        self.model = ModelInfo(name, "halving", source, "none", source, "none", 1, 1, 64)
        self.context_limit = ContextLimit()

    @contextmanager
    def serving(self, settings, role=ALONE):
        yield Served(lambda shards: (_scores(windows) for windows in shards))


def _scores(windows):
    ranks = np.concatenate([window.target_ids for window in windows]) + 1
    return {"rank": ranks, "logprob": (-np.log(2) * ranks).astype(np.float32)}


ENGINE = Engine(
    name="halving",
    title="Each id half as likely as the one before",
    start=lambda options: nullcontext(_Halving),
    columns=("rank", "logprob"),
)
"""


@pytest.fixture
def extended(tmp_path):
    """Adds a file to a package, names it in the line after `marker`, and gives the command."""

    def extend(package, code, marker, entry):
        source = tmp_path / "source" / "ranklaw"
        shutil.copytree(Path(ranklaw.__file__).parent, source)
        (source / package / "added.py").write_text(code)
        listing = source / package / "__init__.py"
        docstring, _, rest = listing.read_text("utf-8").partition("\n\n")
        assert rest.count(marker) == 1
        named = rest.replace(marker, marker + entry)
        listing.write_text(f"{docstring}\nfrom . import added\n{named}", "utf-8")
        return run

    def run(*words, status=0):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "source")}
        line = [*COMMAND, *map(str, words), "--json"]
        done = subprocess.run(line, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else json.loads(done.stdout)

    return extend


def test_a_breakdown(extended, lawful_store):
    key = "\n    parity: str | None = key_of(added.BREAKDOWN)"
    run = extended("breakdowns", BREAKDOWN, "key_of(kind.BREAKDOWN)", key)
    entry = ranklaw.measurements(lawful_store)[0]
    tokens = pd.read_parquet(Path(entry.folder, "tokens"))
    expected = (tokens["rank"] == 1).groupby(tokens.position % 2).mean()
    rows = run("metrics", entry.folder, "-k", 1, "--by", "parity")
    assert {row["parity"]: row["rbp"] for row in rows} == {"even": expected[0], "odd": expected[1]}
    assert {law["parity"] for law in run("fit", lawful_store, "--by", "parity")} == {"even", "odd"}


def test_a_layout_of_results(extended, tmp_path):
    run = extended("tables/layouts", LAYOUT, "LAYOUTS = [", "added.LAYOUT, ")
    losses = [[size, 20 * size**-0.1] for size in (1e7, 1e8, 1e9)]
    (tmp_path / "runs.jsonl").write_text(json.dumps({"losses_by_size": losses}))
    (law,) = run("fit", tmp_path / "runs.jsonl")
    assert (law["c"], law["alpha"]) == pytest.approx((20, 0.1))


def test_a_form_of_law(extended, tmp_path):
    def loss_at(size):
        return np.exp(5 - 0.3 * np.log(size) + 0.005 * np.log(size) ** 2)

    run = extended("analysis/stats/forms", FORM, "for form in [", "added.FORM, ")
    sizes, runs = np.geomspace(1e7, 1e9, 5), tmp_path / "runs.csv"
    pd.DataFrame({"params": sizes, "cross_entropy": loss_at(sizes)}).to_csv(runs, index=False)
    (forecast,) = run("forecast", runs, "--size", "30B", "--method", "parabola")
    assert forecast["cross_entropy"] == pytest.approx(loss_at(30e9))
    errors = [test["error"] for test in run("backtest", runs, "--method", "parabola")]
    assert errors == pytest.approx([0, 0], abs=1e-6)


def test_an_engine(extended, tmp_path):
    run = extended("scoring/engines", ENGINE, "for engine in [", "added.ENGINE, ")
    ids, store = np.random.default_rng(0).integers(0, 9, (8, 20)), tmp_path / "store"
    np.save(tmp_path / "ids.npy", ids)
    scoring = "score", "toy:halving", "--corpus", tmp_path / "ids.npy", "--out", store
    assert "Drop --keep-top" in run(*scoring, "--keep-top", 2, status=1)
    assert run(*scoring, "--family", "mine")[0]["family"] == "mine"
    (row,) = run("metrics", store, "-k", 3)
    assert (row["engine"], row["rbp"]) == ("halving", (ids[:, 1:] < 3).mean())
    assert row["cross_entropy"] == pytest.approx(math.log(2) * (ids[:, 1:] + 1).mean())
    # A release without that engine still reads the store.
    (entry,) = ranklaw.measurements(store)
    assert len(stored_tokens(entry)) == ids[:, 1:].size


def test_a_breakdown_by_a_column_that_a_store_lacks_spoils_no_comparison(extended, lawful_store):
    code = BREAKDOWN.replace('"position"', '"entropy"')
    key = "\n    doubt: str | None = key_of(added.BREAKDOWN)"
    run = extended("breakdowns", code, "key_of(kind.BREAKDOWN)", key)
    assert run("compare", "m0", "m4", "--store", lawful_store)[0]["verdict"] == "better"
