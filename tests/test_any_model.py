"""Modules and functions that are not of transformers, and loops that are no Trainer."""

import copy
import random
from types import SimpleNamespace

import numpy as np
import pytest
import tiktoken
import torch
from tokenizers import Tokenizer

import ranklaw
from ranklaw import RanklawError, RanklawWarning
from small_gpt import SmallGpt
from support import TEXTS, stored_tokens
from tiny import tiny_model, tiny_tokenizer

RNG = np.random.default_rng(0)
ROWS = [RNG.integers(400, size=length).tolist() for length in RNG.integers(2, 66, size=30)]
TABLE = RNG.normal(size=(400, 400))


@pytest.fixture
def gpt():
    return SmallGpt()


def ranks_of(model, tmp_path, corpus=ROWS, tokenizer=None, **options):
    ranklaw.evaluate(model, tokenizer, corpus, out=tmp_path, **options)
    return stored_tokens(ranklaw.measurements(tmp_path)[-1])


@torch.no_grad()
def assert_exact(found, logits_of, rows=ROWS):
    """Against each row alone, in float64."""
    logits = torch.cat([torch.as_tensor(logits_of(torch.tensor([row[:-1]])))[0] for row in rows])
    own = logits.gather(1, torch.tensor([token for row in rows for token in row[1:]])[:, None])
    assert found["rank"].tolist() == (logits >= own).sum(1).tolist()
    logprob = own[:, 0].double() - logits.double().logsumexp(1)
    np.testing.assert_allclose(found.logprob, logprob, atol=1e-5)


FORMS = {
    "nanoGPT's forward": lambda gpt: gpt,
    "method": lambda gpt: gpt.logits,
    "tuple": lambda gpt: lambda ids: gpt(ids, ids),
    "attribute": lambda gpt: lambda ids: SimpleNamespace(logits=gpt.logits(ids)),
    "dictionary": lambda gpt: lambda ids: {"logits": gpt.logits(ids)},
    "flat": lambda gpt: lambda ids: gpt.logits(ids).flatten(0, 1),
    "numpy": lambda gpt: lambda ids: gpt.logits(torch.as_tensor(ids)).numpy(),
    "log-probabilities": lambda gpt: lambda ids: gpt.logits(ids).double().log_softmax(2),
    "one width": lambda gpt: lambda ids: gpt.logits(ids.view(len(ids), 64)),
    "one row": lambda gpt: lambda ids: gpt.logits(ids.view(1, ids.shape[1])),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_models_own_ranks_and_size(gpt, tmp_path, form):
    found = ranks_of(FORMS[form](gpt), tmp_path, context=64)
    assert all(module.training for module in gpt.modules())
    assert_exact(found, gpt.eval().logits)
    (entry,) = ranklaw.measurements(tmp_path)
    assert entry.params == sum(weight.numel() for weight in gpt.block.parameters())
    assert entry.engine == "python"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_model_has_its_size():
    layers = torch.nn.Embedding(400, 16), torch.nn.Linear(16, 16), torch.nn.Linear(16, 400)
    scripted = torch.jit.script(torch.nn.Sequential(*layers))
    assert ranklaw.evaluate(scripted, None, ROWS)[0].params == 16 * 16 + 16


def test_a_counter_in_the_model_is_left_as_it_was(gpt):
    gpt.register_buffer("calls", torch.zeros(()))
    gpt.head.register_forward_hook(lambda _layer, _input, output: output + 0 * gpt.calls.add_(1))
    ranklaw.evaluate(gpt, None, ROWS)
    assert gpt.calls == 0


def test_the_context_is_found_from_the_table_of_positions(gpt):
    (row,) = ranklaw.evaluate(gpt, corpus=np.arange(400), k=1)
    assert (row.context, row.tokens) == (64, 384)
    with pytest.raises(RanklawError, match="reads at most 64"):
        ranklaw.evaluate(gpt, corpus=np.arange(400), context=65)


@pytest.mark.parametrize(
    "table",
    [
        1e3 + 1e-9 * TABLE,
        TABLE.round(),
        np.pad(TABLE, [(0, 0), (0, 1100)], constant_values=-np.inf),
    ],
    ids=["beyond float32", "ties", "masked"],
)
def test_ranks_are_exact_in_the_models_own_numbers(tmp_path, table):
    assert_exact(ranks_of(lambda ids: table[ids], tmp_path), lambda ids: table[ids.numpy()])


def test_a_model_that_padding_changes_reads_each_window_alone(tmp_path):
    def by_length(ids):
        return TABLE[ids] * np.log(1 + ids.shape[1])

    with pytest.warns(RanklawWarning, match="each window runs alone"):
        found = ranks_of(by_length, tmp_path)
    assert_exact(found, lambda ids: by_length(ids.numpy()))


def test_a_model_in_16_bits_gets_a_float32_head(gpt, tmp_path):
    found = ranks_of(gpt.bfloat16(), tmp_path)
    assert (found.ties > 0).mean() < 0.002
    assert ranklaw.measurements(tmp_path)[0].dtype == "bfloat16"


def under_autocast(gpt):
    def forward(ids):
        with torch.autocast("cpu"):
            return gpt.logits(ids).float()

    return forward


def routed_by_the_best_few(ids):
    merits = TABLE[ids, 0]
    is_chosen = merits >= np.sort(merits)[:, -1 - ids.shape[1] // 8, None]
    return TABLE[ids] * (1 + is_chosen[..., None])


def without_mask(gpt):
    gpt.is_causal = False
    return gpt


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        (without_mask, "looks ahead"),
        (lambda _: routed_by_the_best_few, "looks ahead"),
        (lambda _: lambda ids: TABLE[ids].cumsum(0), r"takes \[tokens, rows\]"),
        (lambda gpt: torch.nn.Sequential(gpt.tokens, gpt.block.norm1), "hidden states"),
        (lambda _: tiny_model().model, "no output head"),
        (lambda _: lambda ids: TABLE[ids] + 0.01 * TABLE[np.roll(ids, -1)], "looks ahead"),
        (lambda gpt: lambda ids: gpt(ids), "last position only"),
        (lambda gpt: lambda ids: gpt(ids, ids)[1], r"gives the shape \(\)"),
        (lambda gpt: lambda ids: gpt.logits(ids).transpose(0, 1), r"as \[rows, tokens, vocab"),
        (lambda gpt: lambda ids: gpt.logits(ids).softmax(2), "probabilities"),
        (under_autocast, "rounds its logits"),
        (lambda _: lambda ids: TABLE[ids] + RNG.normal(size=400), "other logits each time"),
        (lambda _: lambda ids: np.nan * TABLE[ids], "NaN"),
        (lambda _: lambda ids: TABLE[:, :300][ids], "300 vocabulary entries"),
        (lambda _: lambda ids: TABLE[ids] + np.where(np.arange(400) < 9, -np.inf, 0), "no chance"),
        (lambda _: lambda ids, mask: ids, "missing 1 required"),
        (lambda _: lambda ids: None, "NoneType in place of logits"),
    ],
)
def test_what_cannot_be_scored_is_refused_with_its_cause(gpt, form, cause):
    with pytest.raises(RanklawError, match=cause):
        ranklaw.evaluate(form(gpt), None, ROWS, context=64)


def test_a_function_that_has_changed_is_scored_anew(tmp_path):
    table = TABLE.copy()
    before = ranks_of(lambda ids: table[ids], tmp_path, params="7B")
    table[ROWS[0][0], ROWS[0][1]] = 99
    after = ranks_of(lambda ids: table[ids], tmp_path, params="7B")
    assert before["rank"].iloc[0] > after["rank"].iloc[0] == 1
    assert ranklaw.metrics(tmp_path)[0].params == 7 * 10**9


def test_a_size_that_is_not_known_is_not_fitted(tmp_path):
    for name, scale in ("a", 1), ("b", 2):
        ranks_of(lambda ids, s=scale: s * TABLE[ids], tmp_path, name=name, family="f")
    with pytest.raises(RanklawError, match="does not know the params"):
        ranklaw.fit(tmp_path)


def as_tiktoken(tokenizer):
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    special = tokenizer.get_added_vocab()
    ordinary = {text: n for text, n in tokenizer.get_vocab().items() if text not in special}
    return tiktoken.Encoding(
        "tiny",
        pat_str=r"""'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+""",
        mergeable_ranks={bytes(map(byte_of.get, text)): n for text, n in ordinary.items()},
        special_tokens=special,
    )


@pytest.mark.parametrize("as_ids", [False, True])
def test_each_kind_of_tokenizer_gives_the_same_rows(gpt, tmp_path, as_ids):
    usual, texts = tiny_tokenizer(), [*TEXTS, "A café in 東京 🙂, and <|endoftext|> as text"]
    kinds = usual, Tokenizer.from_str(usual.backend_tokenizer.to_str()), as_tiktoken(usual)
    corpus = usual(texts).input_ids if as_ids else texts
    first, *others = (ranks_of(gpt, tmp_path / str(n), corpus, t) for n, t in enumerate(kinds))
    assert all(other.equals(first) for other in others)
    with pytest.raises(RanklawError, match="has no tokenizer"):
        ranklaw.evaluate(gpt, corpus=texts)


def trained(model, monitor=None, steps=range(1, 7), **facts):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in steps:
        ids = torch.randint(400, (2, 9)) // random.randint(1, 9) // np.random.randint(1, 3)  # noqa: NPY002
        model(ids[:, :-1], ids[:, 1:])[1].backward()
        if monitor and step % 2 == 0:  # Even between the gradient and its use.
            with torch.autocast("cpu"):
                monitor.measure(step, 16 * step, **{name: of(step) for name, of in facts.items()})
        optimizer.step()
        optimizer.zero_grad()
    return model.state_dict()


def test_a_monitor_changes_nothing_in_training(gpt, tmp_path):
    def seeded():
        for seed in torch.manual_seed, random.seed, np.random.seed:
            seed(1)

    seeded()
    expected = trained(copy.deepcopy(gpt))
    seeded()
    logged = {}
    monitor = ranklaw.Monitor(
        gpt, None, ROWS, tmp_path, 1, log=lambda figures, step: logged.update({step: figures})
    )
    found = trained(gpt, monitor)
    assert all(found[name].equal(expected[name]) for name in expected)
    entries = ranklaw.measurements(tmp_path)
    assert [(e.step, e.training_tokens) for e in entries] == [(2, 32), (4, 64), (6, 96)]
    last = ranklaw.metrics(entries[-1].folder, 1)[0]
    assert logged[6] == {
        "eval_texts_rbp_1": last.rbp,
        "eval_texts_cross_entropy": last.cross_entropy,
    }


def last_model(store):
    return ranklaw.measurements(store).pairs[-1][1].manifest.model


def test_a_resumed_run_keeps_its_name_and_its_rates_and_a_new_one_does_not(gpt, tmp_path):
    def monitor(**options):
        return ranklaw.Monitor(gpt, None, ROWS[:4], tmp_path, log=None, **options)

    trained(gpt, monitor(), learning_rate=lambda step: 1 / step)
    trained(gpt, monitor(resume=True), range(3, 5), learning_rate=lambda step: 0.7)
    assert last_model(tmp_path).learning_rates == [(2, 0.5), (4, 0.7)]
    with pytest.warns(RanklawWarning, match="called run-2"):
        trained(gpt, monitor(schedule=[0.3, 0.2, 0.1]), [2])
    assert last_model(tmp_path).learning_rates == [(0, 0.3), (1, 0.2), (2, 0.1), (3, 0.1)]
    current = [e.model for e in ranklaw.measurements(tmp_path).where(status="current")]
    assert current == ["run/checkpoint-2", "run/checkpoint-4", "run-2/checkpoint-2"]
    monitor(resume=True).measure(3, learning_rate=[0.1])
    assert last_model(tmp_path).name == "run-2/checkpoint-3"
    ranklaw.Monitor(SmallGpt(width=8), None, ROWS[:4], tmp_path, resume=True).measure(1)
    assert last_model(tmp_path).name == "run-3/checkpoint-1"


def test_a_monitor_refuses_at_the_start_and_only_warns_later(gpt, tmp_path):
    with pytest.raises(RanklawError, match="holds the id 400"):
        ranklaw.Monitor(gpt, None, [[1, 400]], tmp_path)
    monitor = ranklaw.Monitor(gpt, None, ROWS, tmp_path)
    gpt.head.weight.data.fill_(torch.nan)
    with pytest.warns(RanklawWarning, match="training goes on.*NaN"):
        assert monitor.measure(1) == {}
