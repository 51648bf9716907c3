"""Gets a model's files from the Hugging Face Hub."""

import hashlib
import re
import threading
import time
from pathlib import Path
from typing import Any

from huggingface_hub import (
    errors,
    get_hf_file_metadata,
    hf_hub_url,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.utils.tqdm import tqdm

from ranklaw.errors import RanklawError, first_line

# Configuration, tokenizer and code. Folders within a repository hold exports, not the model.
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.py", "*.jinja"]
_SECONDS_OF_PATIENCE = 2
_SHA256 = re.compile("[0-9a-f]{64}")
_BUSY = (429, 500, 502, 503, 504)
_REFUSALS = errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError


class _PatientBar(tqdm):
    """Shows a download that takes a while, and nothing for files that are already here."""

    def __init__(self, *arguments: object, **options: object) -> None:
        self._shown_from = time.monotonic() + _SECONDS_OF_PATIENCE
        # Only a bar of bytes says anything, and one in the background would cross ours.
        is_quiet = options.get("unit") != "B" or threading.current_thread().daemon
        ours = {"delay": _SECONDS_OF_PATIENCE, "leave": False, "disable": is_quiet}
        super().__init__(*arguments, **options | ours)

    def display(self, *arguments: Any, **options: Any) -> Any:
        """The Hub's client renames its bars, which would show them whatever their delay."""
        if time.monotonic() > self._shown_from and self.n:
            return super().display(*arguments, **options)
        return None


def digest(path: Path, is_from_hub: bool) -> str:
    """SHA-256. The Hub's cache keeps a large file under that very name."""
    if is_from_hub and path.is_symlink() and _SHA256.fullmatch(name := path.readlink().name):
        return name
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(name: str, weights: list[str] | None = None, commit: str | None = None) -> Path:
    """Fetch `repository[@revision]`: its small files, or those that match `weights`.

    The folder is named for the commit.
    """
    repository, _, revision = name.partition("@")
    try:
        folder = snapshot_download(
            repository,
            revision=commit or revision or None,
            allow_patterns=weights or _SMALL_FILES,
            ignore_patterns=None if weights else ["*/*"],
            tqdm_class=_PatientBar,
        )
    except Exception as error:  # The HTTP library's errors come through unwrapped.
        # transformers caches only the files that it needs, which the Hub calls incomplete.
        cached = None if weights or isinstance(error, _REFUSALS) else _cached(repository, revision)
        if cached is None:
            raise RanklawError(_explain(name, error)) from error
        return cached
    return Path(folder)


def is_copy_of_main(repository: str, commit: str, digests: dict[str, str]) -> bool:
    try:
        found = [get_hf_file_metadata(hf_hub_url(repository, name)) for name in digests]
    except Exception:  # Offline, or main has other files. Scoring does not depend on the answer.
        return False
    return found[0].commit_hash != commit and [f.etag for f in found] == list(digests.values())


def _busy_response(error: BaseException | None) -> Any:
    while error and getattr(getattr(error, "response", None), "status_code", 0) not in _BUSY:
        error = error.__cause__
    return getattr(error, "response", None)


def _cached(repository: str, revision: str) -> Path | None:
    for name in "config.json", "adapter_config.json":
        if isinstance(
            path := try_to_load_from_cache(repository, name, revision=revision or None), str
        ):
            return Path(path).parent
    return None


def _explain(name: str, error: Exception) -> str:
    if busy := _busy_response(error):
        return (
            f"The Hub is busy or limits your requests (HTTP {busy.status_code}), so {name} cannot "
            "be fetched. Try again later. `hf auth login` raises the limit."
        )
    if isinstance(error, errors.GatedRepoError):
        return (
            f"{name} is gated. Accept its terms at https://huggingface.co/{name.partition('@')[0]}"
            " and run `hf auth login`."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{name}: the model has no such revision. Check the branch, tag or commit after @."
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return (
            f"{name} is neither a folder here nor a model on the Hub. Check the spelling, "
            "or run `hf auth login` if it is private."
        )
    return (
        f"{name} is not a folder here, and cannot be fetched from the Hub ({first_line(error)}). "
        "Check the name, the network and the free disk space."
    )
