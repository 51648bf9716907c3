"""The engine vllm, over real HTTP on loopback."""

from pathlib import Path

import pytest

import ranklaw
from ranklaw import RanklawError, RanklawWarning
from ranklaw.scoring.engines.vllm import client
from support import TEXTS, assert_same_scores, cli, expected_scores, stored_tokens
from tiny import piece_tokenizer, save, tiny_model, tiny_tokenizer
from vllm_server import Behaviour, serving

pytestmark = pytest.mark.usefixtures("small_shards")


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "RETRY", client.RETRY.new(backoff_factor=0))
    folder = save(tmp_path / "tiny")
    Path(folder, "model.safetensors").unlink()
    behaviour = Behaviour(tiny_model(), tiny_tokenizer(), "owner/tiny")
    with serving(behaviour) as url:
        behaviour.url, behaviour.folder = url, folder
        behaviour.score = lambda: ranklaw.score({"m": folder}, TEXTS, tmp_path, server=f"{url}/v1")
        yield behaviour


def test_a_slow_and_busy_server_gives_the_models_own_ranks(served, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUTS", (1, 1))
    served.mishaps = [None, 429, 503, "slow", 500]
    (entry,) = served.score()
    assert (entry.engine, served.mishaps) == ("vllm", [])
    assert_same_scores(stored_tokens(entry), expected_scores(tiny_model(), served.folder))


def test_a_dead_server_loses_nothing_and_the_same_call_resumes(served, tmp_path, monkeypatch):
    monkeypatch.setattr("ranklaw.scoring.engines.vllm.engine._REQUESTS_AT_ONCE", 1)
    served.dies_after = 10
    with pytest.raises(RanklawError, match=r"does not answer.*repeat the command"):
        served.score()
    finished = set(tmp_path.glob("*/tokens/*"))
    served.dies_after = 1000
    (entry,) = served.score()
    assert set() < finished < set(tmp_path.glob("*/tokens/*"))
    assert_same_scores(stored_tokens(entry), expected_scores(tiny_model(), served.folder))


def test_other_weights_behind_the_same_name_are_scored_anew(served):
    served.score()
    served.model = tiny_model(seed=1)
    with pytest.warns(RanklawWarning, match="The server gave other numbers"):
        (entry,) = served.score()
    assert_same_scores(stored_tokens(entry), expected_scores(served.model, served.folder))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "owner/other"}, "serves owner/other"),
        ({"context": 100}, "--context 98"),
        ({"tokenizer": piece_tokenizer("unigram")}, "other tokens"),
        ({"has_ranks": False}, "gives no rank.*SGLang"),
        ({"key": "secret"}, "VLLM_API_KEY"),
        ({"mishaps": [307]}, "HTTP 307"),
    ],
)
def test_a_wrong_server_is_refused_before_any_shard(served, tmp_path, change, cause):
    vars(served).update(change)
    with pytest.raises(RanklawError, match=cause):
        served.score()
    assert not list(tmp_path.glob("*/tokens"))


def test_rounded_logits_are_pointed_out(served):
    served.is_rounded = True
    with pytest.warns(RanklawWarning, match="head_dtype"):
        served.score()


def test_the_key_is_sent_but_never_stored_or_printed(served, tmp_path, monkeypatch):
    served.key, served.mishaps = "sk-secret", [400]
    monkeypatch.setenv("VLLM_API_KEY", served.key)
    with pytest.raises(RanklawError, match="No, Bearer …"):
        served.score()
    served.score()
    assert not any(b"sk-secret" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())


@pytest.mark.filterwarnings("error::ranklaw.RanklawWarning")
def test_questions_work_or_name_the_engine_that_they_need(served, tmp_path):
    save(served.folder)
    models = [f"m={served.folder}", f"m={served.folder}:vllm"]
    ranklaw.score(models, TEXTS, tmp_path, server=served.url)
    gate = "compare", "m", "m:vllm", "--store", tmp_path, "--require"
    assert cli(*gate, "difference<0.001", "--require", "difference>-0.001").exit_code == 0
    for command in "metrics", "inspect", "lognormal", "report":
        assert cli(command, tmp_path).exit_code == 0
    assert "transformers or llama.cpp" in cli("sampling", tmp_path).stderr
    with pytest.raises(RanklawError, match="no whole distributions"):
        ranklaw.divergence(served.folder, served.folder, TEXTS, tmp_path, server=served.url)
