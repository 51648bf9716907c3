"""The manual's examples run as written, and its reference is complete."""

import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ranklaw
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.hub
def test_the_examples_run(tmp_path):
    """Blocks marked sh or python run. Those marked shell need a cluster, a corpus or an install."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    text = "".join((ROOT / page).read_text("utf-8") for page in ("docs/recipes.md", "README.md"))
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert len(blocks) > 10
    for language, code in blocks:
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, code + done.stderr
    law = ranklaw.fit(tmp_path / "ranklaw-out", 1)[0]
    assert (law.models, law.r2 > 0.95) == (4, True)


def test_the_reference_names_every_public_name_and_key():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    for name in ranklaw.__all__:
        assert re.search(rf"`{name}\b", reference)
        row = getattr(ranklaw, name)
        if dataclasses.is_dataclass(row) and row not in (ranklaw.Corpus, ranklaw.Comparison):
            listed = re.search(rf"^\| `{name}` \| (.*) \|$", reference, re.MULTILINE)[1]
            keys = re.sub(r"(\w+)±", r"\1 \1_low \1_high", listed.replace("`", "")).split()
            assert keys == [field.name for field in dataclasses.fields(row)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
