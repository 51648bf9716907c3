"""Rows of a Hugging Face dataset."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import datasets
import fsspec
import pyarrow as pa
from huggingface_hub import hf_hub_download

from ranklaw.corpus.catalog import HubDataset
from ranklaw.corpus.selection import choose_split, rows_to_read, sample_order
from ranklaw.errors import RanklawError, first_line, note
from ranklaw.files.records import Record
from ranklaw.options.corpus import Corpus

LARGE_DOWNLOAD_BYTES = 2_000_000_000
_PILE_MIN_CHARACTERS = 512


def sample_rows(dataset: HubDataset, corpus: Corpus) -> Iterator[tuple[int, Record]]:
    """The sampled rows in their order, each with its row number in the dataset."""
    streamed = dataset.first_rows or corpus.fetch == "stream"
    if streamed and corpus.limit is None:
        raise RanklawError(f"A streamed sample of {dataset.path} needs a size. Add --limit.")
    sampled: Iterator[tuple[int, Any]]
    try:
        rows = _load(dataset, streamed, may_be_large=corpus.fetch == "download")
        if streamed:
            sampled = enumerate(islice(rows, rows_to_read(corpus)))
        else:
            order = sample_order(corpus, len(rows))
            sampled = zip(order.tolist(), rows.select(order), strict=True)
        for number, row in sampled:
            yield number, Record(f"{dataset.path}, row {number + 1}", row)
    except RanklawError:
        raise
    except Exception as error:  # datasets passes on errors of every library beneath it.
        raise _explain(dataset, error) from error


def saved_rows(folder: Path, corpus: Corpus) -> Iterator[tuple[int, Record]]:
    """The same for a folder that `save_to_disk` wrote."""
    try:
        rows = datasets.load_from_disk(str(folder))
    except (OSError, ValueError, KeyError) as error:
        raise RanklawError(f"Cannot load {folder}: {first_line(error)}. Save it again.") from error
    if isinstance(rows, datasets.DatasetDict):
        rows = rows[choose_split(corpus.split, list(rows), str(folder))]
    rows = rows.with_format(None)
    for number in sample_order(corpus, len(rows)).tolist():
        yield number, Record(f"{folder}, row {number + 1}", rows[number])


def _load(dataset: HubDataset, streamed: bool, may_be_large: bool) -> Any:
    arguments: dict[str, Any] = {
        "path": dataset.path,
        "name": dataset.config,
        "data_files": list(dataset.data_files) or None,
    }
    if dataset.data_files and not streamed and not Path(dataset.path).is_dir():
        # Offline, datasets cannot find its own cache of chosen files. The Hub's client can.
        fetch = partial(hf_hub_download, dataset.path, repo_type="dataset")
        arguments = {"path": "json", "data_files": list(map(fetch, dataset.data_files))}
    builder = datasets.load_dataset_builder(**arguments)
    splits = [str(split) for split in builder.config.data_files or builder.info.splits or ()]
    split = dataset.split or choose_split(None, splits, dataset.path)
    if not streamed and not may_be_large:
        _refuse_large_download(dataset, builder)
    if streamed and datasets.__version__.startswith("4."):
        note("datasets 4 can hang at exit after a stream. The store is whole by then, so kill it.")
    rows = datasets.load_dataset(**arguments, split=split, streaming=streamed)
    if dataset.pile_set:
        rows = rows.filter(_in_pile_set, fn_kwargs={"name": dataset.pile_set})
    return rows


def _in_pile_set(row: dict[str, Any], name: str) -> bool:
    return row["meta"]["pile_set_name"] == name and len(row["text"]) > _PILE_MIN_CHARACTERS


def _refuse_large_download(dataset: HubDataset, builder: Any) -> None:
    if (Path(builder.cache_dir) / "dataset_info.json").exists():
        return
    size = 0 if dataset.data_files else builder.info.download_size or 0
    if not size:
        for url in (url for urls in (builder.config.data_files or {}).values() for url in urls):
            filesystem, path = fsspec.url_to_fs(url)
            size += filesystem.size(path)
            if size > LARGE_DOWNLOAD_BYTES:
                break
    if size > LARGE_DOWNLOAD_BYTES:
        raise RanklawError(
            f"Sampling {dataset.path} takes a download of {size / 1e9:.1f} GB or more. "
            "Add --fetch download to go ahead, or --fetch stream to read only its first rows, "
            "which are not the paper's sample."
        )


def _explain(dataset: HubDataset, error: Exception) -> RanklawError:
    if "scripts are no longer supported" in str(error):
        return RanklawError(
            f"{dataset.path} needs a loading script, which the datasets library no longer runs. "
            "Download its Parquet copy (the branch refs/convert/parquet on the Hub) "
            "and pass those files to --corpus."
        )
    if isinstance(error, datasets.exceptions.DatasetGenerationError | pa.ArrowException):
        return RanklawError(
            f"A file of {dataset.path} cannot be read ({first_line(error.__cause__ or error)}). "
            "Delete it from the Hugging Face cache to fetch it anew, or tell the dataset's owner."
        )
    if isinstance(error, ValueError) and re.search("(?i)config|split", str(error)):
        return RanklawError(
            f"Cannot load {dataset.path}: {' '.join(str(error).splitlines()[:2])} "
            "Check --config and --split."
        )
    return RanklawError(
        f"{dataset.path} is neither a file here nor a Hub dataset within reach "
        f"({first_line(error)}). Check the name and the network, or run `hf auth login` "
        "if it is gated."
    )
