import html
import json
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import ranklaw
from ranklaw.cli.commands import COMMANDS
from ranklaw.cli.menu import MENU
from ranklaw.errors import collected_notes, merged, note
from support import COMMAND, TEXTS, cli, cli_json, write_jsonl

# Each command line, and the call that it stands for.
ANALYSES = {
    "metrics -k 1,7": lambda store: ranklaw.metrics(store, [1, 7]),
    "metrics --by group": partial(ranklaw.metrics, by="group"),
    "metrics --by position": partial(ranklaw.metrics, by="position"),
    "fit --floor": partial(ranklaw.fit, floor=True),
    "fit -k 300 -n 2": partial(ranklaw.fit, k=300, n=2),
    "fit -k 300 --answers": partial(ranklaw.fit, k=300, answers=True),
    "forecast --size 12B": partial(ranklaw.forecast, size=12e9),
    "forecast --target 90%": partial(ranklaw.forecast, target=0.9),
    "forecast --size 1M --target 0.5": partial(ranklaw.forecast, size=1e6, target=0.5),
    "forecast --size 1M -k 300 --answers": partial(ranklaw.forecast, k=300, size=1e6, answers=True),
    "backtest --method line": partial(ranklaw.backtest, method="line"),
    "sweep": ranklaw.sweep,
    "tradeoff": ranklaw.tradeoff,
    "emergence": ranklaw.emergence,
    "emergence -k 100 --target 0.4": partial(ranklaw.emergence_laws, k=100, target=0.4),
    "answers": ranklaw.answers,
    "lognormal --form shifted": partial(ranklaw.lognormal, form="shifted"),
    "sampling --top-p 0.5,0.9": partial(ranklaw.sampling, top_p=[0.5, 0.9]),
    "sampling --target 80%": partial(ranklaw.sampling, target=0.8),
    "measurements": ranklaw.measurements,
}


@pytest.mark.parametrize("line", ANALYSES)
def test_a_command_gives_the_librarys_rows_and_leads_with_a_sentence(scored_store, line):
    command, *options = line.split()
    assert cli_json(command, scored_store, *options) == ANALYSES[line](scored_store).to_records()
    printed = cli(command, scored_store, *options).stdout
    assert re.fullmatch(r"(?s)\S.{20,300}\.", printed.partition("\n\n")[0])
    assert max(map(len, printed.splitlines())) <= 80
    assert not re.search(r"\b(None|nan)\b", printed)


def test_the_answer_is_in_the_sentence_and_in_the_table(lawful_store):
    (row,) = ranklaw.forecast(lawful_store, 1, size="12B")
    sentence, table, *_ = cli("forecast", lawful_store, "-k", 1, "--size", "12B").stdout.split(
        "\n\n"
    )
    assert f"{row.rbp:.1%}" in sentence
    assert f"{row.rbp:.1%} [{row.rbp_low:.1%}, {row.rbp_high:.1%}]" in table.splitlines()[-1]
    assert "46.9×" in table
    assert "m4 is better than m0" in cli("compare", "M0", "m4", "--store", lawful_store).stdout


@pytest.mark.parametrize(
    ("condition", "status"),
    [
        ("rbp_low>1%", 0),
        ("corpus == corpus", 0),
        ("params<=4M", 3),
        ("group!=a", 3),
        ("absent<1", 1),
        ("rbp<__import__('os')", 1),
        ("rbp", 1),
    ],
)
def test_require_gates_on_every_row(lawful_store, condition, status):
    result = cli("metrics", lawful_store, "--require", "k>0", "--require", condition, "--json")
    assert result.exit_code == status
    assert status == 1 or len(json.loads(result.stdout)) == 15


def test_notes_are_merged_by_their_subject_and_never_by_their_looks():
    alike = [f"On this corpus of ours, {count} examples were cut." for count in (3, 40)]
    with collected_notes() as notes:
        note("F on c: RBP at k = 1 is left out.", about="RBP at k = 1")
        note(alike[0])
        note("F on c: accuracy is left out.", about="accuracy")
        note(alike[1])
    assert merged(notes) == ["F on c: RBP at k = 1; accuracy is left out.", *alike]


def test_the_menu_lists_every_command():
    assert sorted(name for summaries in MENU.values() for name in summaries) == sorted(COMMANDS)


def test_help_is_light_and_survives_a_code_page():
    program = (
        "import atexit, sys; from ranklaw.cli import main\n"
        "atexit.register(lambda: print({'numpy', 'scipy', 'pandas'} & set(sys.modules))); main()"
    )
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [sys.executable, "-c", program, "--help"], capture_output=True, env=environment
    )
    assert (done.returncode, done.stderr, done.stdout.split()[-1]) == (0, b"", b"set()")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_stdout_gets_a_message(lawful_store):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [*COMMAND, "measurements", lawful_store], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (done.returncode, done.stderr.count("\n"), "No space left" in done.stderr) == (
        1,
        1,
        True,
    )


def test_run_scores_fits_and_reports(ladder, tmp_path):
    corpus = write_jsonl(tmp_path / "mine.jsonl", TEXTS)
    models = [f"{n}={model}" for n, model in enumerate(ladder)]
    laws = cli_json(
        "run", *models, "--corpus", corpus, "--out", tmp_path, "--family", "F", "-k", "50"
    )
    assert laws == ranklaw.fit(tmp_path, 50).to_records()
    assert next((entry.model, entry.family) for entry in ranklaw.measurements(tmp_path)) == (
        "0",
        "F",
    )
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("metrics absent", "holds no measurements"),
        ("fit absent.csv", "does not exist"),
        ("metrics {store} -k 0", "k cannot be"),
        ("metrics {store} -k one", "not a list of whole numbers"),
        ("answers {store}", "--prompt-field"),
        ("compare m0 m9 --store {store}", "which has: m0, m1"),
        ("score {model} --stride 600", "Use 1 to 512"),
        ("score {model} --limit 0", "Use 1 or more"),
        ("score {model} --prompt-field q", "needs both"),
        ("score {model} --device tpu", "not available here"),
        ("score {model} --out {model}/config.json", "Cannot write"),
        ("score ./absent", "is not a folder"),
    ],
)
def test_a_problem_gives_one_message(lawful_store, model, line, message):
    result = cli(*line.format(store=lawful_store, model=model).split(), "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.count("error: ") == 1
    assert message in result.stderr


def test_without_ray_the_flag_says_how_to_get_it(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "pip install" in cli("score", model, "--ray", "local").stderr


@pytest.mark.slow
def test_analysis_never_loads_torch(scored_store, ladder, tmp_path):
    lines = [[command, str(scored_store), *rest] for command, *rest in map(str.split, ANALYSES)]
    lines += [["report", str(scored_store), "--out", str(tmp_path)]]
    lines += [["compare", *ladder[:2], "--store", str(scored_store)]]
    program = (
        "import sys; from ranklaw.cli import app\n"
        f"for line in {lines}: assert not app(line, standalone_mode=False)\n"
        "assert not {'torch', 'transformers', 'ray', 'numba'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "name",
    ["*a*_b_", "a|b", "`a", "<b>x</b>", "[a](http://b.c)", "@team #12 :+1:", "$x$ ~~y~~ &amp;"],
)
def test_a_name_stays_text_in_markdown(name, tmp_path):
    runs = pd.DataFrame(
        {"family": [name, "plain"] * 2, "params": [1, 1, 2, 2], "cross_entropy": [4, 5, 3, 4]}
    )
    runs.to_csv(tmp_path / "runs.csv", index=False)
    printed = cli("fit", tmp_path / "runs.csv", "--markdown").stdout
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(printed)
    cells = [
        html.unescape(re.sub("</?code>", "", cell)) for cell in re.findall("<td>(.*)</td>", page)
    ]
    assert cells[::2] == [name, "plain"]
    assert not re.search(r"[@#$]|<(a|b|em|s)\b", re.sub("<code>.*?</code>", "", page))
    assert printed == ranklaw.markdown(ranklaw.fit(tmp_path / "runs.csv"))


def test_a_study_gives_each_command_the_keywords_that_it_has(lawful_store, tmp_path):
    study = tmp_path / "study.toml"
    keywords = f"source = '{lawful_store}'\nk = [1, 5]\nsize = 7e9\nwhere = ['params<1e8']\n"
    study.write_text(keywords, encoding="utf-8-sig")
    options = {"where": "params<1e8"}
    assert (
        cli_json("fit", "--study", study)
        == ranklaw.fit(lawful_store, [1, 5], **options).to_records()
    )
    expected = ranklaw.forecast(lawful_store, 2, size=7e9, **options).to_records()
    assert cli_json("forecast", "--study", study, "-k", 2) == expected
    study.write_text(keywords + "training_token = 1e9\n")
    result = cli("fit", "--study", study)
    assert result.exit_code == 1
    assert "training_token, which no command takes. Write training_tokens" in result.stderr


def test_no_two_rows_look_alike(model, tmp_path):
    ranklaw.score([f"m={model}", f"m={model}:bfloat16"], TEXTS, tmp_path)
    rows = cli("sampling", tmp_path, "--top-k", 5, "--markdown").stdout
    assert "bfloat16" in rows


def test_run_leads_with_a_tasks_accuracy(model, tmp_path):
    rows = "".join(json.dumps({"q": text, "a": " the"}) + "\n" for text in TEXTS)
    (tmp_path / "task.jsonl").write_text(rows)
    task = "--corpus", tmp_path / "task.jsonl", "--prompt-field", "q", "--answer-field", "a"
    assert (
        "whole answer" in cli("run", model, *task, "--out", tmp_path / "s").stdout.split("\n\n")[0]
    )
