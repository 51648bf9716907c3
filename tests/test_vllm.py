"""The engine vllm, over real HTTP on loopback."""

import shutil
import signal
import subprocess
import threading
from functools import partial
from pathlib import Path

import pytest
from transformers import AutoModelForCausalLM

import ranklaw
from ranklaw import RanklawError
from ranklaw.scoring.engines.hf.checkpoint import Checkpoint
from ranklaw.scoring.engines.vllm import cards, client
from ranklaw.scoring.engines.vllm.server import Server
from support import COMMAND, TEXTS, assert_same_scores, cli, expected_scores, stored_tokens
from tiny import piece_tokenizer, save, tiny_model, tiny_tokenizer
from vllm_server import Behaviour, serving

pytestmark = pytest.mark.usefixtures("small_shards")


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "RETRY", client.RETRY.new(backoff_factor=0))
    folder = save(tmp_path / "tiny")
    Path(folder, "model.safetensors").unlink()
    behaviour = Behaviour(tiny_model(), tiny_tokenizer(), folder)
    with serving(behaviour) as url:
        behaviour.url, behaviour.folder = url, folder
        behaviour.score = partial(ranklaw.score, {"m": folder}, TEXTS, tmp_path, server=f"{url}/v1")
        yield behaviour


def test_a_slow_and_busy_server_gives_the_models_own_ranks(served, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUTS", (1, 1))
    served.mishaps = [None, 429, 503, "slow", 500]
    (entry,) = served.score()
    assert (entry.engine, served.mishaps) == ("vllm", [])
    tokens, expected = stored_tokens(entry), expected_scores(tiny_model(), served.folder)
    assert_same_scores(tokens, expected)
    assert tokens.top_token_id.tolist() == expected.top.tolist()
    assert entry.deployment == "m, vllm-0.32.0-c2617b06"


@pytest.mark.parametrize(("shift", "resumes"), [(0, True), (0.03, False)])
def test_only_an_unchanged_server_resumes_however_noisy(served, tmp_path, shift, resumes):
    served.dies_after, served.noise = 14, 0.03
    with pytest.raises(RanklawError, match=r"does not answer.*repeat the command"):
        served.score(workers=1)
    finished = set(tmp_path.glob("*/tokens/*"))
    served.dies_after, served.shift = 1000, shift
    (entry,) = served.score()
    assert finished
    assert (finished < set(Path(entry.folder).glob("tokens/*"))) == resumes


def test_a_finished_measurement_is_never_the_answer_for_a_server(served, tmp_path):
    losses = []
    for shift in 0, 1e-4:
        served.shift = shift
        served.score()
        losses += [row.cross_entropy for row in ranklaw.metrics(tmp_path, 1)]
    assert losses[1] - losses[0] == pytest.approx(1e-4, rel=0.05)
    assert [entry.status for entry in ranklaw.measurements(tmp_path)] == ["superseded", "current"]


def test_a_sample_that_grows_is_one_asking(served, tmp_path, monkeypatch):
    asked, score = [], Server.score
    monkeypatch.setattr(Server, "score", lambda *given: asked.append(given) or score(*given))
    texts = [f"{n} {TEXTS[0][:20]}" for n in range(50)]
    ranklaw.score({"m": served.folder}, texts, tmp_path, server=served.url, precision="0.01%")
    (entry,) = ranklaw.measurements(tmp_path)
    assert entry.documents == len(asked) == 50


def test_stores_that_are_copied_together_do_not_mix_two_askings(served, tmp_path):
    for store, served.shift in ("first", 0), ("second", 0.5):
        ranklaw.score({"m": served.folder}, TEXTS, tmp_path / store, server=served.url)
    expected = ranklaw.metrics(tmp_path / "second")
    shutil.copytree(tmp_path / "second", tmp_path / "first", dirs_exist_ok=True)
    assert ranklaw.metrics(tmp_path / "first") == expected
    assert len(ranklaw.measurements(tmp_path / "first")) == 2


def test_a_gate_fails_while_the_server_does(served, tmp_path):
    gate = "metrics", tmp_path, "--require", "k>0"
    served.score()
    served.has_ranks = False
    with pytest.raises(RanklawError):
        served.score()
    assert cli(*gate).exit_code == 3
    served.has_ranks = True
    served.score()
    assert cli(*gate).exit_code == 0


def test_an_adapter_on_another_base_is_refused(served, tmp_path):
    from peft import LoraConfig, get_peft_model

    base = AutoModelForCausalLM.from_pretrained(save(tmp_path / "base"))
    get_peft_model(base, LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path / "lora")
    served.adapters = {"lora": (str(tmp_path / "lora"), tiny_model())}
    with pytest.raises(RanklawError, match="--served-name"):
        ranklaw.score(tmp_path / "lora", TEXTS, tmp_path, server=served.url)
    served.root = str(tmp_path / "base")
    assert ranklaw.score(tmp_path / "lora", TEXTS, tmp_path, server=served.url)


# Building a model seeds torch for all threads, so the server's may not do it during a test.
UNCHANGED = tiny_model()


def changed_far_in(ids):
    output = UNCHANGED(ids)
    output.logits[:, 65:] *= 9
    return output


@pytest.mark.parametrize(
    "change",
    [{"model": tiny_model(seed=1)}, {"model": changed_far_in}, {"fingerprint": "b"}, {"root": "b"}],
)
def test_a_server_that_changes_on_the_way_is_not_mixed_in(served, tmp_path, change):
    served.mishaps = [*[None] * 11, lambda: vars(served).update(change)]
    with pytest.raises(RanklawError, match="changed while it was being measured"):
        served.score(workers=1)
    (entry,) = ranklaw.measurements(tmp_path)
    stored, expected = stored_tokens(entry), expected_scores(tiny_model(), served.folder)
    assert entry.status == "unfinished"
    assert stored.logprob.map(lambda own: (expected.logprob - own).abs().min()).max() < 1e-4


def test_adapters_that_end_alike_are_told_apart_and_compared(served, tmp_path):
    models = {run: tiny_model(seed=seed) for seed, run in enumerate("ab")}
    folders = {run: save(tmp_path / run / "final", model) for run, model in models.items()}
    served.adapters = {run: (folders[run], models[run]) for run in models}
    for run, entry in zip(
        models, ranklaw.score(folders, TEXTS, tmp_path, server=served.url), strict=True
    ):
        assert_same_scores(stored_tokens(entry), expected_scores(models[run], folders[run]))
    first, second = (served.score(served_name=run)[0].folder for run in models)
    row = ranklaw.compare(first, second).differences[0]
    assert (row.model_a[:5], row.model_b[:5], row.top1_agreement < 0.5) == ("m (a,", "m (b,", True)
    assert len(ranklaw.metrics(tmp_path, 1).where(model="m")) == 2


@pytest.mark.parametrize(
    ("source", "root", "is_ours"),
    [
        ("Owner/name", "owner/Name", True),
        ("owner/name", "/models/name", True),
        ("owner/name", "/hub/models--owner--name/snapshots/abc", True),
        ("owner/name", "/hub/models--owner--name/snapshots/older", False),
        ("owner/name", "other/name", False),
        ("owner/name@step10", "owner/name", False),
        ("/runs/b/final", "b/final", True),
        ("/runs/b/final", "a/final", False),
        ("/runs/b/final", "final", False),
    ],
)
def test_a_served_model_is_ours_only_beyond_doubt(source, root, is_ours):
    on_hub = not source.startswith("/")
    folder = Path("/cache/models--owner--name/snapshots/abc" if on_hub else source)
    assert cards._is_of(root, Checkpoint(source, folder, on_hub)) == is_ours


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"root": "owner/tiny"}, "serves owner/tiny as m.*--served-name"),
        ({"context": 100}, "--context 98"),
        ({"tokenizer": piece_tokenizer("unigram")}, "other tokens"),
        ({"has_ranks": False}, "gives no rank.*SGLang"),
        ({"key": "secret"}, "VLLM_API_KEY"),
        ({"mishaps": [307]}, "HTTP 307"),
        ({"mishaps": [(200, [])]}, "otherwise than vLLM"),
        ({"mishaps": [(200, "<html>")]}, "otherwise than vLLM"),
        ({"mishaps": [(200, {"choices": []})]}, "gives no rank"),
    ],
)
def test_a_wrong_server_is_refused_before_any_shard(served, tmp_path, change, cause):
    vars(served).update(change)
    with pytest.raises(RanklawError, match=cause):
        served.score()
    assert not list(tmp_path.glob("*/tokens"))


def test_ties_are_broken_as_in_the_servers_own_list(served):
    served.is_rounded = True
    tokens = stored_tokens(*served.score())
    assert ((tokens["rank"] == 1) == (tokens.token_id == tokens.top_token_id)).all()
    listed = tokens[(tokens["rank"] <= 20) & (tokens.ties > 0)]
    against = [(row.top_logprobs >= row.logprob).sum() for row in listed.itertuples()]
    assert (listed["rank"] < against).any()


@pytest.mark.parametrize(("most", "samplers"), [(5, {"top_k", "top_p", "min_p"}), (0, {"top_k"})])
def test_a_shorter_top_list_is_used_as_far_as_it_goes(served, tmp_path, most, samplers):
    served.max_logprobs = most
    served.score()
    assert {row.sampler for row in ranklaw.sampling(tmp_path)} == samplers
    with pytest.raises(RanklawError, match="Raise its --max-logprobs"):
        served.score(keep_top=20)


@pytest.mark.parametrize("echo", ["Bearer sk-a/secret", r"sk-a\/secret", r"\u0073k", "sk-a/se"])
def test_the_key_is_sent_but_never_stored_or_printed(served, tmp_path, monkeypatch, echo):
    served.key, served.mishaps = "sk-a/secret", [(422, f"No, {echo}")]
    monkeypatch.setenv("VLLM_API_KEY", served.key)
    with pytest.raises(RanklawError, match=r"HTTP 422( \(No, Bearer …\))?\. "):
        served.score()
    served.fingerprint = served.key
    served.score()
    assert not any(b"secret" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())


@pytest.mark.filterwarnings("error::ranklaw.RanklawWarning")
def test_questions_work_or_name_the_engine_that_they_need(served, tmp_path):
    save(served.folder)
    models = [f"m={served.folder}", f"m={served.folder}:vllm"]
    ranklaw.score(models, TEXTS, tmp_path, server=served.url)
    gate = "compare", "m", "m:vllm", "--store", tmp_path, "--require"
    assert cli(*gate, "difference<0.001", "--require", "difference>-0.001").exit_code == 0
    for command in "metrics", "inspect", "lognormal", "report":
        assert cli(command, tmp_path).exit_code == 0
    own, theirs = ranklaw.sampling(tmp_path, min_p=0.05)
    assert own.coverage == theirs.coverage
    own, theirs = ranklaw.sampling(tmp_path, top_p=0.5)
    assert theirs.coverage_low <= own.coverage <= theirs.coverage_high
    with pytest.raises(RanklawError, match="no whole distributions"):
        ranklaw.divergence(served.folder, served.folder, TEXTS, tmp_path, server=served.url)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"server": ""}, "--server is empty"),
        ({"server": "http://[::1"}, "takes a URL"),
        ({"dtype": "bfloat16"}, "--dtype does not apply"),
        ({"server": None, "served_name": "m"}, "--served-name does not apply"),
    ],
)
def test_options_that_would_go_unheeded_are_refused(served, options, cause):
    with pytest.raises(RanklawError, match=cause):
        served.score(**options)


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_a_stalled_server(served, tmp_path):
    has_stalled, may_go_on = threading.Event(), threading.Event()
    served.mishaps = [None, None, lambda: has_stalled.set() or may_go_on.wait(120)]
    command = [*COMMAND, "score", served.folder, "--server", served.url, "--out", tmp_path]
    # A shell's background job would ignore the signal.
    heed = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*command, "--limit", "2", "--context", "64"], preexec_fn=heed) as child:
        try:
            assert has_stalled.wait(100)
            child.send_signal(signal.SIGINT)
            assert child.wait(60) == 130
        finally:
            may_go_on.set()
            child.kill()
