import subprocess
import sys

import pytest

import ranklaw
from support import TEXTS, cli, cli_json, write_jsonl

ANALYSES = [
    "metrics", "metrics --by group", "metrics --by position", "fit", "fit --floor",
    "fit -k 300 -n 2", "fit -k 300 --answers", "forecast --size 12B", "forecast --target 90%",
    "forecast --size 1M --target 0.5", "forecast --size 1M -k 300 --answers", "backtest", "sweep",
    "tradeoff", "emergence", "emergence -k 100 --target 0.5", "answers", "lognormal", "inspect",
    "measurements",
]  # fmt: skip


@pytest.mark.parametrize("line", ANALYSES)
def test_every_analysis_prints_a_table_or_flat_records(scored_store, line):
    command, *options = line.split()
    records = cli_json(command, scored_store, *options)
    assert records
    assert not any(isinstance(v, list | dict) for record in records for v in record.values())
    assert records[0]["corpus"] in cli(command, scored_store, *options).stdout


def test_the_command_and_the_library_agree(lawful_store):
    assert (
        cli_json("metrics", lawful_store, "-k", "1,7")
        == ranklaw.metrics(lawful_store, [1, 7]).to_records()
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
