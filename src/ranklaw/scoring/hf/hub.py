"""Gets a model's files from the Hugging Face Hub."""

from pathlib import Path

from huggingface_hub import errors, snapshot_download
from huggingface_hub.utils.tqdm import tqdm

from ranklaw.errors import RanklawError, first_line

# Configuration, tokenizer and code. Folders within a repository hold exports, not the model.
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.py"]


class _PatientBar(tqdm):
    """Shows a download that takes a while, and nothing for files that are already here."""

    def __init__(self, *arguments: object, **options: object) -> None:
        super().__init__(*arguments, **options | {"delay": 2, "leave": False})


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
            ignore_patterns=["*/*"],
            tqdm_class=_PatientBar,
        )
    except Exception as error:  # The HTTP library's errors come through unwrapped.
        raise RanklawError(_explain(name, error)) from error
    return Path(folder)


def _explain(name: str, error: Exception) -> str:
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
