"""No option is ignored: another value than the default changes the answer, or is refused."""

import dataclasses
import inspect
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ranklaw
from ranklaw import Corpus, RanklawError
from ranklaw.cli.commands import COMMANDS, flags_of_command
from ranklaw.options.scoring import ScoringOptions
from support import TEXTS, cli, cli_json, write_jsonl
from synthetic import lognormal_ranks, write_measurement

# The ways in which each command is asked. Every option is tried with each of them.
ASKED = {
    "metrics": ["{store}", "{store} --metric accuracy"],
    "inspect": ["{store}", "{model} --text words"],
    "measurements": ["{store}"],
    "forecast": [
        "{lawful} --size 7B",
        "{lawful} --size 7B --target 0.9",
        "{runs} --size 7B",
        "{runs} --compute 1e22",
        "{runs} --target 2.5",
    ],
    "backtest": ["{lawful}", "{runs}", "{runs} --joint"],
    "fit": ["{lawful}", "{runs}", "{runs} --joint"],
    "compare": [
        "small large --store {store}",
        "small large --store {store} --only differences",
        "old new --store {runs}",
    ],
    "divergence": ["{store}"],
    "drafts": ["{store}"],
    "sampling": ["{lawful} --top-k 3", "{store}", "{store} --engine vllm"],
    "choices": ["{store}"],
    "answers": ["{store}"],
    "sweep": ["{lawful}", "{rates}"],
    "tradeoff": ["{lawful}", "{rates}"],
    "surface": ["{lawful}", "{rates}"],
    "emergence": ["{lawful} -k 10", "{lawful} --target 0.3"],
    "lognormal": ["{lawful}"],
    "simulate": ["{shapes}"],
    "score": ["{model}"],
    "report": ["{lawful} --out page", "{runs} --out page", "{rates} --out page"],
}
VALUES = {
    "--where": "params>1e12",
    "-k": "1,2,5",
    "-n": "3",
    "--by": "group",
    "--min-context": "5",
    "--metric": "bits_per_byte",
    "--method": "floor",
    "--size": "3B",
    "--training-tokens": "2T",
    "--compute": "1e23",
    "--target": "0.8",
    "--versus": "old",
    "--schedule": "wsd:0.2:0",
    "--axis": "total_params",
    "--axis-table": "{axes}",
    "--repeats": "best",
    "--column": "params=twice",
    "--encoding": "utf-16",
    "--vocab-size": "900",
    "--form": "shifted",
    "--text": "Other words",
    "--store": "{lawful}",
    "--document": "5",
    "--limit": "3",
    "--top": "2",
    "--only": "tokens",
    "--cost": "0.3",
    "--engine": "llama.cpp",
    "--temperature": "0",
    "--top-k": "7",
    "--top-p": "0.5",
    "--min-p": "0.9",
    "--corpus": "{prose}",
    "--out": "{other}",
    "--task": "absent.yaml",
    "--context": "16",
    "--stride": "16",
    "--dtype": "bfloat16",
    "--family": "named",
    "--server": "no-url",
    "--served-name": "name",
    "--keep-top": "3",
    "--corpus-name": "named",
    "--field": "absent",
    "--separator": "+",
    "--group-field": "absent",
    "--seed": "1",
    "--format": "csv",
    "--document-per": "line",
    "--config": "absent",
    "--split": "absent",
    "--fetch": "stream",
    "--prompt-field": "text",
    "--template": "{{text}}",
    "--answer-field": "text",
    "--choices-field": "text",
    "--choices": "no,yes",
    "--answer-as": "index",
    "--shots": "1",
    "--token-dtype": "uint16",
    "--precision": "all",
}
# These choose only where and how fast the same numbers are made, or allow what is then needed.
NO_EFFECT_ON_ANSWERS = {"--device", "--workers", "--ray", "--trust-remote-code", "--refresh"}
# Where an option asks for what happens anyway, by how the command is asked.
IMPLIED = {
    "--joint": "{runs}",  # Runs of several lengths, or a budget, call for that law anyway.
    "--checkpoints": "{lawful}",  # Each of its runs has one, and a note says so.
    "--repeats": "{rates}",  # It has one run of each size, and a note says so.
    "--store": "{store}",  # That is where a model's name is looked up, and none is given.
}


@pytest.fixture(scope="module")
def files(tmp_path_factory, ladder):
    folder = tmp_path_factory.mktemp("options")
    rows = [{"text": text, "kind": "ab"[n % 2], "label": n % 2} for n, text in enumerate(TEXTS)]
    quiz = Corpus(rows, name="quiz", prompt_field="text", answer_field="label", choices="no,yes")
    corpora = [Corpus(rows, name="prose", group_field="kind"), quiz]
    models = {"small": ladder[0], "large": ladder[1]}
    ranklaw.score(models, corpora, folder / "store", progress=False)
    ranklaw.divergence(ladder[2], {"draft": ladder[0]}, corpora[0], folder / "store")

    rng = np.random.default_rng(0)
    for step, seed in product(range(5), "ab"):
        ranks = lognormal_ranks(rng, (20, 200), 1 - step, 2.5, 1000)
        write_measurement(folder / "lawful", ranks, model=f"m{step}{seed}", params=10**6 * 4**step)

    grid = product(["old", "new"], [1e7, 3e7, 1e8, 3e8, 1e9, 4e9], [1e9, 5e9, 3e10], range(2))
    runs = pd.DataFrame(grid, columns=["family", "params", "training_tokens", "seed"])
    losses = 1.7 + 400 / runs.params**0.3 + 400 / runs.training_tokens**0.3
    rates = pd.DataFrame(product([1e7, 1e8, 1e9, 1e10], [1, 2, 5, 10]), columns=["params", "k"])
    tables = {
        "runs": runs.assign(cross_entropy=losses + rng.normal(0, 0.01, len(runs))),
        "rates": rates.assign(rbp=np.exp(-6 * rates.params**-0.1 * (rates.k + 0.3) ** -0.4)),
        "shapes": pd.DataFrame({"params": [1e7, 1e9], "mu": [1, -1], "sigma": [3, 3]}),
        "axes": pd.DataFrame({"model": ["m0a"], "params": [5]}),
    }
    for name, table in tables.items():
        table.assign(twice=2 * table.params).to_csv(folder / f"{name}.csv", index=False)
    return {name: folder / f"{name}.csv" for name in tables} | {
        "model": ladder[0],
        "prose": write_jsonl(folder / "other.jsonl", TEXTS[:3]),
        **{name: folder / name for name in ("store", "lawful", "other")},
    }


def options_of(question):
    return [flag for flag in flags_of_command(question) if not flag.is_argument]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "line"), [(n, line) for n in ASKED for line in ASKED[n]])
def test_an_option_changes_the_answer_or_is_refused(files, name, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ranklaw.corpus.samples._PYDOC_DOCUMENTS", 5)
    monkeypatch.setattr("ranklaw.reporting.page._figures", lambda section: [])
    question = COMMANDS[name]

    def answer(*further):
        for folder in "ranklaw-out", "page":
            shutil.rmtree(folder, ignore_errors=True)
        words = [word.format(**files) for word in [*line.split(), *further]]
        result = cli(name, *words, "--json")
        assert result.exit_code in (0, 1), result.stderr
        shown = cli(name, *words).stdout if name == "compare" else ""  # It has three tables.
        tables = "".join(path.read_text("utf-8") for path in sorted(Path().glob("page/tables/*")))
        return None if result.exit_code else result.stdout + shown + tables

    usual, ignored = answer(), []
    assert usual
    for flag in options_of(question):
        option = flag.spelling
        if option in NO_EFFECT_ON_ANSWERS or option in line.split():
            continue
        given = [option] if flag.type is bool else [option, VALUES[option]]
        if answer(*given) == usual and IMPLIED.get(option) not in line.split():
            ignored.append(option)
    assert ignored == []


def test_every_command_is_tried():
    """`run` hands its options to `score` and `report`."""
    assert COMMANDS.keys() == {*ASKED, "run"}


@pytest.mark.parametrize("function", [ranklaw.score, ranklaw.run, ranklaw.divergence])
def test_scoring_has_one_set_of_defaults(function):
    parameters = inspect.signature(function).parameters
    for part in dataclasses.fields(ScoringOptions):
        if (function, part.name) != (ranklaw.divergence, "precision"):  # It is not about RBP.
            assert parameters[part.name].default == part.default


def test_where_filters_every_table_of_a_report(files, tmp_path, unrendered):
    ranklaw.report(files["store"], where="corpus==quiz", out=tmp_path)
    tables = {path.stem: pd.read_csv(path) for path in tmp_path.glob("tables/*.csv")}
    assert {"entries", "metrics", "choices", "tokens", "coverage", "laws"} <= tables.keys()
    assert {corpus for table in tables.values() for corpus in table.corpus} == {"quiz"}


@pytest.mark.parametrize("command", ["metrics", "measurements", "sampling", "lognormal", "answers"])
def test_where_keeps_the_rows_that_meet_it(files, command):
    expected = [row for row in cli_json(command, files["store"]) if row["model"] == "small"]
    assert cli_json(command, files["store"], "--where", "model==small") == expected != []


@pytest.mark.parametrize("family", ["<1B", "=base", "'7B'", "1e3"])
def test_any_name_can_be_a_family_in_a_report(files, family, tmp_path):
    runs = pd.read_csv(files["runs"]).replace({"old": family})
    ranklaw.figures(runs)
    laws = ranklaw.fit(runs, where=f'family=="{family}"')
    assert [law.family for law in laws] == [family]


def test_a_report_takes_its_axis_table_from_memory():
    runs = pd.DataFrame({"model": list("abc"), "cross_entropy": [4, 3, 2.5]})
    sizes = pd.DataFrame({"model": list("abc"), "params": [1e7, 1e8, 1e9]})
    (panel,) = ranklaw.figures(runs, axis_table=sizes)["law_cross_entropy"].axes
    assert list(panel.lines[0].get_xdata()) == [1e7, 1e8, 1e9]


def test_a_comparison_names_its_axis(tmp_path):
    (tmp_path / "runs.csv").write_text("family,training_tokens,cross_entropy\na,2B,3\nb,2B,2\n")
    printed = cli(
        "compare", "a", "b", "--store", tmp_path / "runs.csv", "--axis", "training_tokens"
    )
    assert "at 2B training tokens," in printed.stdout


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda files: ranklaw.fit([files["runs"]]), "is no table"),
        (lambda files: ranklaw.fit(files["lawful"], axis_table={"m0a": 1}), "is no table"),
        (lambda files: ranklaw.fit(files["runs"], repeats="bset"), "Use best or mean"),
        (lambda files: ranklaw.metrics(pd.read_csv(files["runs"])), "is no store"),
        (lambda files: ranklaw.evaluate(files["model"], None, TEXTS), "use score"),
        (lambda files: ranklaw.score(files["model"], keep_top=True), "Use 0 to 1000"),
    ],
)
def test_a_plausible_mistake_in_python_gets_a_message(files, call, message):
    with pytest.raises(RanklawError, match=message):
        call(files)


def test_a_report_takes_the_least_context_and_one_k(files, tmp_path, unrendered):
    ranklaw.report(files["store"], min_context=8, out=tmp_path)
    expected = ranklaw.metrics(files["store"], min_context=8).to_frame()
    assert list(pd.read_csv(tmp_path / "tables/metrics.csv").tokens) == list(expected.tokens)
    without_k = pd.read_csv(files["rates"]).query("k == 5")[["params", "rbp"]]
    ranklaw.report(without_k, 5, out=tmp_path)
    assert list(pd.read_csv(tmp_path / "tables/laws.csv").k) == [5]


def test_a_report_forecasts_only_the_run_that_was_asked_for(files, tmp_path, unrendered):
    ranklaw.report(files["runs"], size="7B", training_tokens="1T", out=tmp_path)
    assert not (tmp_path / "tables/forecasts.csv").exists()
    assert set(pd.read_csv(tmp_path / "tables/budgets.csv").training_tokens) == {1e12}


def test_a_metric_without_k_refuses_one(files):
    for question in ranklaw.fit, ranklaw.backtest:
        with pytest.raises(RanklawError, match="cross_entropy has no k"):
            question(files["lawful"], 5, metric="cross_entropy")


def test_a_k_of_one_goes_with_any_metric(files):
    for question in ranklaw.fit, ranklaw.metrics:
        rows = question(files["lawful"], 1, metric="cross_entropy").to_records()
        assert rows == question(files["lawful"], metric="cross_entropy").to_records()


def test_where_knows_short_names_and_nulls(scored_store):
    kept = ranklaw.measurements(scored_store, where=["model!=width-8", "quantization!=Q4_0"])
    assert {row.model.rpartition("/")[2] for row in kept} == {"width-16", "width-24", "width-32"}


def test_an_axis_table_names_the_families_of_a_store(lawful_store):
    table = pd.DataFrame({"model": [f"m{n}" for n in range(5)], "family": list("xxxyy")})
    laws = ranklaw.fit(lawful_store, metric="cross_entropy", axis_table=table)
    assert [(law.family, law.models) for law in laws] == [("x", 3), ("y", 2)]


def test_a_law_over_size_pools_no_checkpoints_of_other_lengths():
    grid = pd.DataFrame(product([1e7, 1e8, 1e9], [1, 2, 4]), columns=["params", "step"])
    runs = grid.assign(training_tokens=1e9 * grid.step, model=grid.params.astype(str))
    runs["cross_entropy"] = 9 * grid.params**-0.1 * (1 + 1 / grid.step)
    (law,) = ranklaw.fit(runs, checkpoints=True)
    assert (law.models, law.alpha) == (3, pytest.approx(0.1))


def test_a_slash_in_a_familys_name_divides_nothing(files):
    runs = pd.read_csv(files["runs"]).replace({"old": "web/code", "new": "mix 70/30"})
    text = ranklaw.markdown(ranklaw.compare("web/code", "mix 70/30", store=runs).differences)
    assert all(name in text.splitlines()[0] for name in ("web/code", "mix 70/30"))


def test_records_refuse_a_way_of_cutting_text(files, tmp_path):
    with pytest.raises(RanklawError, match="--document-per does not apply"):
        ranklaw.score(files["model"], Corpus(files["prose"], document_per="line"), tmp_path)


def test_checkpoints_without_tokens_are_not_taken_for_seeds():
    runs = pd.DataFrame(product([1e7, 1e8, 1e9], [1, 2, 4]), columns=["params", "step"])
    runs = runs.assign(model=runs.params.astype(str), cross_entropy=runs.params**-0.1 / runs.step)
    with pytest.raises(RanklawError, match="checkpoints for seeds"):
        ranklaw.forecast(runs, size="7B", checkpoints=True)


@pytest.mark.parametrize("repeats", [None, "mean", "best"])
def test_repeats_bring_back_no_run_that_diverged(repeats):
    sizes = np.geomspace(1e7, 1e9, 5)
    runs = pd.DataFrame({"params": sizes, "cross_entropy": [*20 * sizes[:4] ** -0.1, 9]})
    (law,) = ranklaw.fit(runs, repeats=repeats)
    assert (law.models, law.alpha) == (4, pytest.approx(0.1))


def test_a_law_of_accuracy_says_that_it_starts_at_chance():
    sizes = np.geomspace(1e7, 1e9, 4)
    runs = pd.DataFrame({"params": sizes, "accuracy": 0.25 + 0.75 * np.exp(-40 * sizes**-0.2)})
    laws = ranklaw.fit(runs.assign(chance=0.25))
    assert (laws[0].c, laws[0].alpha, laws[0].chance) == pytest.approx((40, 0.2, 0.25))
    assert "from chance (25%)" in ranklaw.markdown(laws)


def test_options_that_find_nothing_to_act_on_say_so(lawful_store):
    with pytest.warns(ranklaw.RanklawWarning, match="--repeats has none to choose from"):
        ranklaw.fit(lawful_store, repeats="best")
    with pytest.warns(ranklaw.RanklawWarning, match="--checkpoints adds none"):
        ranklaw.fit(lawful_store, checkpoints=True)


def test_a_table_in_memory_refuses_an_encoding(files):
    with pytest.raises(RanklawError, match="encoding is for a file"):
        ranklaw.fit(pd.read_csv(files["runs"]), encoding="cp1252")


def test_a_misspelt_filter_is_shown_the_columns(files):
    with pytest.raises(RanklawError, match=r"no column famly.* family.*Name one of those"):
        ranklaw.fit(files["runs"], where="famly==old")


def test_inspect_shows_the_store_that_is_named(scored_store):
    assert ranklaw.inspect(store=scored_store) == ranklaw.inspect(scored_store)


def test_a_report_ends_a_run_where_forecast_does(tmp_path, unrendered):
    tokens = np.arange(1, 9) * 1e9
    run = pd.DataFrame({"params": 1e8, "training_tokens": tokens})
    run["cross_entropy"] = 2 + 900 * tokens**-0.3
    (expected,) = ranklaw.forecast(run, training_tokens="20B")
    page = ranklaw.report(run, training_tokens="20B", out=tmp_path)
    (found,) = pd.read_csv(tmp_path / "tables/run_forecasts.csv").itertuples()
    assert (found.training_tokens, found.cross_entropy) == (
        2e10,
        pytest.approx(expected.cross_entropy),
    )
    assert page.with_suffix(".md").read_text("utf-8").startswith("**At 20B training tokens")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("rates", {"k": 7}, "no rows for k = 7"),
        ("runs", {"k": 7}, "has no RBP"),
        ("shapes", {"k": 7}, "has no RBP"),
        ("runs", {"training_tokens": "1T", "axis": "twice"}, "Drop --axis"),
        ("lawful", {"training_tokens": "1T"}, "does not know the training_tokens"),
        ("rates", {"compute": 1e22}, "no forecast for --compute.* no column training_tokens"),
        (
            "store",
            {"size": "7B", "where": "model==small"},
            "no forecast for --size.* 2 usable sizes",
        ),
    ],
)
def test_a_report_refuses_what_it_cannot_heed(files, source, options, message):
    with pytest.raises(RanklawError, match=message):
        ranklaw.figures(files[source], **options)


def test_a_report_sets_no_size_against_a_budget_of_its_own(files, tmp_path, unrendered):
    ranklaw.report(files["runs"], size="7B", out=tmp_path)
    budgets = pd.read_csv(tmp_path / "tables/budgets.csv")
    best = ranklaw.forecast(files["runs"], compute=budgets.compute[0])
    assert list(budgets["size"]) == pytest.approx([row.size for row in best])


def test_a_run_as_long_as_its_ladders_is_forecast_by_size(tmp_path, unrendered):
    sizes = np.geomspace(1e7, 1e9, 4)
    runs = pd.DataFrame(
        {"params": sizes, "training_tokens": 3e11, "cross_entropy": 20 * sizes**-0.1}
    )
    (expected,) = ranklaw.forecast(runs, size="7B")
    ranklaw.report(runs, size="7B", training_tokens="300B", out=tmp_path)
    found = pd.read_csv(tmp_path / "tables/forecasts.csv").cross_entropy
    assert list(found) == pytest.approx([expected.cross_entropy])
    with pytest.raises(RanklawError, match="cannot separate size from training tokens"):
        ranklaw.forecast(runs, size="7B", training_tokens="1T")
