"""The manual's examples run as written, and its reference is complete."""

import dataclasses
import re
import shlex
import subprocess

import pytest

import ranklaw
from support import ROOT, cli

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_shell(code, variables):
    """Runs ranklaw in this process, which spares each line the import of torch."""
    for statement in re.findall(r"(?ms)^cat .*?^END$|^[^\n]+", code):
        words = [] if statement.startswith("cat") else shlex.split(statement, comments=True)
        if words[:1] == ["ranklaw"]:
            result = cli(*(part for word in words[1:] for part in variables.get(word, [word])))
            assert result.exit_code == 0, statement + result.stderr
        elif len(words) == 1 and "=" in words[0]:
            name, _, value = words[0].partition("=")
            variables[f"${name}"] = value.split()
        else:
            subprocess.run(["bash", "-ec", statement], check=True)


@pytest.mark.hub
@pytest.mark.slow
def test_the_examples_run(tmp_path, monkeypatch):
    """Blocks marked sh or python run. Those marked shell need a cluster, a file or an install."""
    monkeypatch.chdir(tmp_path)
    text = "".join((ROOT / page).read_text("utf-8") for page in ("docs/recipes.md", "README.md"))
    blocks, variables = re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", text), {}
    assert len(blocks) > 10
    for language, code in blocks:
        if language == "sh":
            run_shell(code, variables)
        else:
            exec(code, {})
    law = ranklaw.fit(tmp_path / "ranklaw-out", 1)[0]
    assert (law.models, law.r2 > 0.95) == (4, True)


@pytest.mark.slow
def test_the_training_example_runs(tmp_path, monkeypatch):
    """With fewer steps."""
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / "training.md").read_text("utf-8")
    (_, python), (_, shell) = re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", text)
    exec(python.replace("32, 1000", "32, 60").replace("% 250", "% 30"), {})
    run_shell(shell, {})
    (law,) = ranklaw.fit("gpts", metric="cross_entropy")
    assert (law.models, law.alpha > 0) == (3, True)


def test_the_reference_names_every_public_name_and_key():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    for name in ranklaw.__all__:
        assert re.search(rf"`{name}\b", reference)
        row = getattr(ranklaw, name)
        if dataclasses.is_dataclass(row) and row not in (ranklaw.Corpus, ranklaw.Comparison):
            listed = re.search(rf"^\| `{name}` \| (.*) \|$", reference, re.MULTILINE)[1]
            keys = re.sub(r"(\w+)±", r"\1 \1_low \1_high", listed.replace("`", "")).split()
            assert keys == [field.name for field in dataclasses.fields(row)]


def test_the_reference_defines_every_key():
    lists, _, definitions = (ROOT / "docs" / "reference.md").read_text("utf-8").partition("\n### ")
    listed = re.findall(r"\w+", " ".join(re.findall(r"(?m)^\| `[A-Z]\w+` \| `([^`]*)` \|$", lists)))
    defined = re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\| (.*?) \|", definitions)))
    assert len(listed) > 300
    assert set(listed) - set(defined) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
