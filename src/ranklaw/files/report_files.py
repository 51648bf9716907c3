"""Tells a report's own files from the user's. Its page names every one of them."""

import re
import shutil
from pathlib import Path

from ranklaw.errors import RanklawError, listing
from ranklaw.files.atomic import write_atomically

PAGE, FINDINGS = "report.html", "report.md"


def files_of_report(folder: Path) -> set[Path]:
    """Empty if ranklaw wrote no page there."""
    page = folder / PAGE
    text = page.read_text("utf-8", "replace") if page.is_file() else ""
    if '<p class="aside">Written by ranklaw' not in text:
        return set()
    names = [PAGE, *re.findall(rf"<code>({FINDINGS})</code>", text)]
    names += [f"tables/{name}.csv" for name in re.findall(r'data-table="(\w+)"', text)]
    for name in re.findall(r'<figure id="(\w+)">', text):
        names += [f"figures/{name}.svg", f"figures/{name}.png"]
    return {folder / name for name in names}


def replace_report(folder: Path, draft: Path, source: Path | None) -> None:
    """With the files in the folder `draft`. `source` is what the report is about."""
    names = sorted(path.relative_to(draft).as_posix() for path in draft.rglob("*.*"))
    earlier = {path for path in files_of_report(folder) if path.exists()}
    earlier = {path for path in earlier if not (source and path.samefile(source))}
    taken = [name for name in names if (folder / name).exists() and folder / name not in earlier]
    if taken:
        raise RanklawError(
            f"The report would overwrite {listing(taken, most=4)} in {folder}, which may be yours. "
            "Move or delete what is there, or give `ranklaw report` another --out."
        )
    for part in "figures", "tables":
        (folder / part).mkdir(parents=True, exist_ok=True)
    # In this order, the page names all of our files wherever the writing is cut off.
    for path in earlier - {folder / PAGE}:
        path.unlink()
    write_atomically(folder / PAGE, (draft / PAGE).read_bytes())
    for name in set(names) - {PAGE}:
        shutil.copyfile(draft / name, folder / name)
