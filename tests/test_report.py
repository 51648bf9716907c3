import csv
import html
import json
import re
import shlex
import shutil
from collections import defaultdict
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import ranklaw
from ranklaw import Corpus
from ranklaw.printable import printable
from ranklaw.store import shards
from support import TEXTS, cli, cli_json
from synthetic import lognormal_ranks, write_measurement

HOSTILE = '=1+1 <script>alert("x")</script> $\\frac$ [/red] \x1b[2J'
PAPERS_FIGURES = {
    "law_greedy", "law_moderate_k", "law_large_k", "sweep", "emergence_1", "lognormal_losses",
    "rank_distributions", "law_over_k",
}  # fmt: skip


@pytest.fixture(scope="module")
def page(lawful_store, tmp_path_factory):
    return ranklaw.report(lawful_store, out=tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def hostile_store(ladder, tmp_path_factory):
    store = tmp_path_factory.mktemp("hostile")
    rows = [{"id": HOSTILE, "q": HOSTILE + text, "a": " the"} for text in TEXTS]
    models = {f"{HOSTILE} {n}": model for n, model in enumerate([*ladder[:3], ladder[0]])}
    corpus = Corpus(rows, name=HOSTILE, prompt_field="q", answer_field="a", group_field="id")
    ranklaw.run(models, corpus, store, [100, 300], family=f"_{HOSTILE}")
    return store


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on the PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=quiet)


def open_offline(browser, path, width):
    """The tab, and everything that went wrong or left the page while it loaded."""
    tab, events = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    tab.on("request", lambda request: request.url.startswith("http") and events.append(request.url))
    for event in "dialog", "pageerror", "console":
        tab.on(event, lambda happening: events.append(happening))
    tab.goto(path.as_uri())
    assert not tab.locator(".topic[open]").count()
    tab.eval_on_selector_all(".topic", "all => all.forEach(topic => topic.open = true)")
    return tab, events


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_renders_on_its_own(browser, page, tmp_path, width):
    tab, events = open_offline(browser, shutil.copy(page, tmp_path / "alone.html"), width)
    assert not events
    assert set(tab.eval_on_selector_all("figure", "all => all.map(f => f.id)")) >= PAPERS_FIGURES
    panels = tab.eval_on_selector_all(
        ".panels svg", "all => all.map(s => s.getBoundingClientRect())"
    )
    assert all(300 < box["width"] <= width - box["left"] and box["height"] < 600 for box in panels)
    targets = tab.eval_on_selector_all("a", "all => all.map(a => a.hash)")
    assert all(tab.locator(f".topic {target}").count() == 1 for target in targets)
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    headings = tab.locator("h2").all_inner_texts()
    assert (headings[0], headings[-1]) == ("Findings", "Provenance")


def test_the_page_and_its_files_hold_the_results(page, lawful_store):
    law = ranklaw.fit(lawful_store, 1)[0]
    assert f"α = {law.alpha:.3f} ({law.alpha_low:.3f} to {law.alpha_high:.3f})" in page.read_text(
        "utf-8"
    )
    rows = csv.DictReader((page.parent / "tables" / "laws.csv").read_text("utf-8").splitlines())
    assert float(next(rows)["alpha"]) == pytest.approx(law.alpha)
    figures = ranklaw.figures(lawful_store)
    for suffix in "svg", "png":
        assert {path.stem for path in page.parent.glob(f"figures/*.{suffix}")} == set(figures)
    assert figures["law_greedy"]._repr_png_().startswith(b"\x89PNG")
    drawn = figures["law_greedy"].axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(
        drawn, [-np.log(row.rbp) for row in ranklaw.metrics(lawful_store, 1)]
    )


def test_published_values_stand_beside_the_papers_ladders(tmp_path):
    for step in 1, 2:
        ranks = lognormal_ranks(np.random.default_rng(0), (5, 100), -step, 3, 1000)
        write_measurement(
            tmp_path, ranks, model=str(step), params=step, family="Pythia", corpus="wikipedia"
        )
    assert "0.079, 0.99" in ranklaw.report(tmp_path).read_text("utf-8")
    assert "Pythia, published" in (tmp_path / "figures" / "law_greedy.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("ranks", "models", "rbp", "laws"),
    [
        (np.ones((1, 1)), 1, "100.0%", 0),
        (np.ones((3, 40)), 4, "100.0%", 1),
        (np.full((3, 40), 1000), 4, "0.0%", 1),
    ],
)
def test_a_degenerate_store_gets_only_what_it_supports(tmp_path, ranks, models, rbp, laws):
    for size in range(1, models + 1):
        write_measurement(tmp_path, ranks, model=str(size), params=size)
    page = ranklaw.report(tmp_path).read_text("utf-8")
    assert f"ranks the true token first {rbp}" in page
    assert "Where the law stops" not in page or "fails already at k = 1" in page
    assert ("The law over size" in page, (tmp_path / "figures/law_greedy.svg").exists()) == (
        laws,
        False,
    )
    assert not re.search(r"\b(nan|None|inf)\b", re.sub(r"base64,[^\"]*", "", page))


def test_a_table_gets_a_report_and_no_stale_file_of_ours(lawful_store, tmp_path, unrendered):
    runs = pd.DataFrame(product([1e7, 3e7, 1e8, 1e9], [1e9, 4e9, 2e10]), columns=["N", "D"])[:-1]
    runs.assign(loss=2 + 400 / runs.N**0.3 + 400 / runs.D**0.3, family="模型").to_csv(
        tmp_path / "runs.csv"
    )
    ranklaw.report(lawful_store, 1, out=tmp_path / "runs-report")
    (tmp_path / "runs-report" / "figures" / "mine.svg").touch()
    columns = {"params": "N", "training_tokens": "D", "cross_entropy": "loss"}
    page = ranklaw.report(tmp_path / "runs.csv", columns=columns)
    assert "falls towards 2 with α = 0.30 in size and β = 0.30" in page.read_text("utf-8")
    assert {path.stem for path in page.parent.glob("*/*")} == {
        "joint_law", "frontier", "joint_backtests", "joint_laws", "budgets", "mine",
        "law_cross_entropy", "laws", "forecast", "forecasts", "backtests",
    }  # fmt: skip


@pytest.fixture
def checkpoints(tmp_path):
    rng = np.random.default_rng(0)
    for size, step in product([14, 31, 70, 160], [2000, 16000, 143000]):
        ranks = lognormal_ranks(rng, (20, 200), 2 - np.log(size) - np.log(step) / 4, 3, 1000)
        name = f"EleutherAI/pythia-{size}m@step{step}"
        write_measurement(tmp_path / "checkpoints", ranks, model=name, params=size * 10**6)
    return tmp_path / "checkpoints"


@pytest.fixture
def table(tmp_path):
    runs = pd.DataFrame(product([1e7, 1e8, 1e9], [1, 4, 10]), columns=["N", "k"])
    runs["rbp"] = np.exp(-6 * runs.N**-0.1 * (runs.k + 0.3) ** -0.4)
    runs.to_csv(tmp_path / "my runs.csv")
    return tmp_path / "my runs.csv"


@pytest.mark.parametrize(
    ("source", "options", "some"),
    [
        ("scored_store", [], {"metrics", "by_group", "answers", "tokens", "coverage"}),
        ("checkpoints", [], {"laws", "forecasts", "budgets", "comparisons", "sweep"}),
        ("table", ["--column", "params=N"], {"laws", "forecasts", "tradeoffs"}),
    ],
)
def test_each_table_is_what_its_command_gives(request, tmp_path, source, options, some):
    def as_saved(value):
        if isinstance(value, str):
            return "'" * value.startswith(("=", "+", "-", "@")) + printable(value)
        return "" if value is None else str(value)

    assert not cli("report", request.getfixturevalue(source), "--out", tmp_path, *options).exit_code
    page, printed = (tmp_path / "report.html").read_text("utf-8"), defaultdict(list)
    for name, command in re.findall(r'(?s)data-table="(\w+)".*?class="command">(.*?)</code>', page):
        rows = cli_json(*shlex.split(html.unescape(command))[1:])
        printed[name] += [{key: as_saved(value) for key, value in row.items()} for row in rows]
    saved = {
        path.stem: list(csv.DictReader(path.read_text("utf-8").splitlines()))
        for path in tmp_path.glob("tables/*.csv")
    }
    assert some <= saved.keys()
    assert saved == printed


def test_a_report_with_nothing_to_show_gives_the_reason(tmp_path):
    (tmp_path / "one.csv").write_text("params,cross_entropy\n1e6,3\n")
    result = cli("report", tmp_path / "one.csv")
    assert (result.exit_code, "2 usable sizes" in result.stderr) == (1, True)


def test_each_shard_is_read_once_for_all_its_numbers(lawful_store, monkeypatch):
    paths, real = [], shards.verified
    monkeypatch.setattr(
        shards, "verified", lambda path, *rest: paths.append(path) or real(path, *rest)
    )
    ranklaw.figures(lawful_store)
    assert len(paths) == len(list(lawful_store.glob("*/tokens/*"))) + 1  # And one for its text.


def test_two_hundred_models_fit_on_a_page(tmp_path):
    sizes = np.geomspace(1e6, 1e9, 200)
    runs = pd.DataFrame(product(sizes, [1, 10, 100]), columns=["params", "k"])
    runs = runs.assign(
        neg_log_rbp=4 * runs.params**-0.1 * runs.k**-0.4, family=runs.index // 3 % 40
    )
    assert max(figure.get_figheight() for figure in ranklaw.figures(runs).values()) < 22


def test_model_names_do_not_overlap(tmp_path):
    sizes = {"tiny": 1e6, "twin-one": 1e7, "twin-two": 1.05e7, "large": 1e9}
    runs = pd.DataFrame({"model": list(sizes), "params": list(sizes.values())})
    runs.assign(cross_entropy=20 * runs.params**-0.1).to_csv(tmp_path / "runs.csv", index=False)
    (panel,) = ranklaw.figures(tmp_path / "runs.csv")["law_cross_entropy"].axes
    assert [name.get_text() for name in panel.texts] == ["tiny", "twin-one", "large"]


def test_names_stay_text_on_the_page(browser, hostile_store):
    tab, events = open_offline(browser, hostile_store / "report.html", 1280)
    assert not events
    assert tab.locator("script").count() == 0
    assert '<script>alert("x")</script>' in tab.locator(".tokens").inner_text()
    for figure in hostile_store.glob("figures/*.svg"):
        assert not list(ElementTree.parse(figure).iter("{http://www.w3.org/2000/svg}script"))
    headings = set(tab.locator("h2").all_inner_texts())
    assert headings >= {"Tasks", "Models of the same size", "Metrics, and where they come from"}


def test_names_stay_text_in_files_and_the_terminal(hostile_store):
    with (hostile_store / "tables" / "metrics.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["corpus"] == f"'{HOSTILE}".replace("\x1b", r"\x1b")
    for command in "metrics", "inspect":
        result = cli(command, hostile_store)
        assert "[/red] \\x1b[2J" in " ".join(result.stdout.split())
        assert "\x1b" not in result.output
    assert json.loads(cli("metrics", hostile_store, "--json").stdout)[0]["corpus"] == HOSTILE


def test_the_page_leads_with_what_was_measured_and_keeps_notes_in_their_place(page, lawful_store):
    text = re.sub(r"base64,[^\"]*", "", page.read_text("utf-8"))
    findings = text[: text.index('class="topic"')]
    assert "<title>family on corpus</title>" in text
    assert findings.index("is the share of true tokens") < findings.index("<figure")
    assert "should reach" not in findings
    assert "`" not in text
    asked = ranklaw.report(lawful_store, size="7B", out=page.parent / "asked")
    assert asked.with_suffix(".md").read_text("utf-8").startswith("**At 7B")


def test_a_suite_gets_a_forest_plot_and_its_parts(tmp_path):
    generator = np.random.default_rng(0)
    for corpus, model in product(["code", "prose"], "ab"):
        write_measurement(tmp_path, generator.integers(1, 9, (9, 40)), model=model, corpus=corpus)
    figures = ranklaw.figures(tmp_path)
    assert {name.get_text() for name in figures["suite"].axes[0].get_yticklabels()} == {
        "all",
        "code",
        "prose",
    }
    assert len(figures["parts"].axes) == 4


LADDER = "params,cross_entropy\n1e7,4\n1e8,3.3\n1e9,2.9\n"


def test_a_report_removes_no_file_that_it_did_not_write(tmp_path, unrendered):
    (tmp_path / "tables").mkdir()
    theirs = [tmp_path / "tables" / name for name in ("metrics.csv", "budgets.csv")]
    for path in theirs:
        path.write_text(LADDER)
    for _ in range(2):
        ranklaw.report(theirs[0], out=tmp_path)
    assert [path.read_text() for path in theirs] == [LADDER, LADDER]


@pytest.mark.parametrize(
    "name", ["report.html", "report.md", "tables/laws.csv", "figures/forecast.png"]
)
def test_a_report_overwrites_no_file_that_it_did_not_write(tmp_path, name, unrendered):
    (tmp_path / "runs.csv").write_text(LADDER)
    theirs = tmp_path / "out" / name
    theirs.parent.mkdir(parents=True)
    theirs.write_text("mine")
    with pytest.raises(ranklaw.RanklawError, match=f"would overwrite {name}"):
        ranklaw.report(tmp_path / "runs.csv", out=tmp_path / "out")
    assert ([*(tmp_path / "out").rglob("*.*")], theirs.read_text()) == ([theirs], "mine")


def test_a_report_keeps_the_table_that_it_is_about(lawful_store, tmp_path, unrendered):
    ranklaw.report(lawful_store, 1, out=tmp_path)
    before = (tmp_path / "tables/metrics.csv").read_bytes()
    ranklaw.report(tmp_path / "tables/metrics.csv", out=tmp_path)
    assert (tmp_path / "tables/metrics.csv").read_bytes() == before


def test_a_report_in_a_folder_of_results_is_not_read_as_results(tmp_path, unrendered):
    (tmp_path / "runs.csv").write_text(LADDER)
    before = ranklaw.fit(tmp_path)
    ranklaw.report(tmp_path / "runs.csv")
    ranklaw.report(tmp_path, out=tmp_path)
    assert ranklaw.fit(tmp_path) == before


def test_a_report_on_accuracies_has_a_finding(tmp_path, unrendered):
    runs = pd.DataFrame({"params": [1e7, 1e8, 1e9], "accuracy": [0.3, 0.4, 0.55], "chance": 0.25})
    ranklaw.report(runs, out=tmp_path)
    assert (tmp_path / "report.md").read_text("utf-8").startswith("**At 10B ")
