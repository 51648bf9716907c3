"""Draws the seeded sample of a corpus, whatever its source."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ranklaw.corpus.catalog import CORPORA, PAPER_DOCUMENTS, HubDataset
from ranklaw.corpus.conversations import conversation_document
from ranklaw.corpus.documents import Document, labelled
from ranklaw.corpus.fields import ID_FIELDS, choose_fields, is_conversation, text_of
from ranklaw.corpus.id_records import holds_ids, ids_document
from ranklaw.corpus.local import find_files, read_files, token_files
from ranklaw.corpus.named_tasks import NamedTask
from ranklaw.corpus.sample import Sample
from ranklaw.corpus.selection import choose_split, sample_order
from ranklaw.corpus.tasks import Task
from ranklaw.corpus.token_windows import TokenWindows
from ranklaw.errors import RanklawError, note
from ranklaw.files.json_values import rows_of
from ranklaw.files.records import Record, frame_rows
from ranklaw.options.corpus import TASK_PREFIX, Corpus
from ranklaw.options.defaults import DEFAULT_CORPUS
from ranklaw.spool import Spool

_HUB_PREFIX = "hf:"
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w-]+(\.\d[\w-]*)*")
_PYDOC_PASSAGE_CHARACTERS = 1500
_PYDOC_DOCUMENTS = 100
_FOR_FILES, _FOR_THE_HUB = ("format", "encoding", "document_per"), ("config", "split", "fetch")


def draw_sample(corpus: Corpus, shuffles_tasks: bool = False) -> Sample:
    """Read `corpus` and keep its sample on disk. Memory holds one document at a time.

    An lm-eval task keeps its own order, unless `shuffles_tasks`.
    """
    if corpus.task is not None:
        return _from_lm_eval(corpus, shuffles_tasks)
    if (ids := _as_ids(corpus.source)) is not None:
        return _of_tokens(corpus, "tokens", "an array", TokenWindows.of_array(ids, corpus))
    if not isinstance(corpus.source, str | os.PathLike):
        items = Spool(Record.of(f"item {n}", item) for n, item in enumerate(_items(corpus), 1))
        heeded = ["split"] if isinstance(corpus.source, Mapping) else []
        return _collect(corpus, "texts", "an iterable", _shuffle(corpus, items.__iter__), heeded)
    source = os.fspath(corpus.source)
    path = Path(source).expanduser()
    if (path / "dataset_dict.json").is_file() or any(path.glob("data-00000-of-*.arrow")):
        from ranklaw.corpus.hub import saved_rows

        return _collect(corpus, _name_of(path.resolve()), path, saved_rows(path, corpus), ["split"])
    if isinstance(corpus.source, str):
        if source == DEFAULT_CORPUS:
            corpus = replace(corpus, limit=corpus.limit or _PYDOC_DOCUMENTS)
            return _collect(corpus, source, "pydoc_data.topics", _shuffle(corpus, _pydoc_records))
        if source in CORPORA:
            corpus = replace(corpus, limit=corpus.limit or PAPER_DOCUMENTS)
            return _from_hub(corpus, source, CORPORA[source])
    with tempfile.TemporaryDirectory() as scratch:
        if files := find_files(source, corpus.encoding, Path(scratch)):
            if of_ids := token_files(files, corpus):
                windows = TokenWindows.of_files(of_ids, corpus)
                return _of_tokens(corpus, _name_of(path.resolve()), path, windows)
            rows = _shuffle(corpus, lambda: read_files(files, corpus))
            if source == "-":
                return _collect(corpus, "stdin", "standard input", rows, _FOR_FILES)
            return _collect(corpus, _name_of(path.resolve()), path, rows, _FOR_FILES)
    is_local = Path(source).parent.is_dir() and "/" in source
    if source.startswith(_HUB_PREFIX) or (_HUB_NAME.fullmatch(source) and not is_local):
        dataset = HubDataset(source.removeprefix(_HUB_PREFIX))
        return _from_hub(corpus, dataset.path.rpartition("/")[2], dataset)
    raise RanklawError(
        f"No files found at {source}. Give a file, folder or glob, a Hub dataset as "
        f"hf:OWNER/NAME, or one of {', '.join([DEFAULT_CORPUS, *CORPORA])}."
    )


def draw_samples(corpora: Sequence[Corpus], shuffles_tasks: bool = False) -> list[Sample]:
    """Corpora that would share a name get a number, so that none hides another."""
    samples: dict[str, Sample] = {}
    for corpus in corpora:
        sample = draw_sample(corpus, shuffles_tasks)
        names = chain([sample.name], (f"{sample.name}-{number}" for number in count(2)))
        name = next(name for name in names if name not in samples)
        if name != sample.name:
            note(f"Several corpora are named {sample.name}, so one of them is called {name}.")
        samples[name] = replace(sample, name=name)
    _refuse_unheeded(corpora, list(samples.values()))
    return list(samples.values())


def _refuse_unheeded(corpora: Sequence[Corpus], samples: list[Sample]) -> None:
    """A command's options go to all its corpora, so it is enough that one has a use for each."""
    usual = Corpus()
    for option in (*_FOR_FILES, *_FOR_THE_HUB, "separator", "token_dtype"):
        pairs = zip(corpora, samples, strict=True)
        given = [sample for one, sample in pairs if getattr(one, option) != getattr(usual, option)]
        if given and not any(option in sample.heeded for sample in given):
            raise RanklawError(
                f"--{option.replace('_', '-')} does not apply to {given[0].name}. Drop it."
            )


def _items(corpus: Corpus) -> Iterable[Any]:
    """Iterating over a table or a mapping would give its column names or its keys."""
    source: Any = corpus.source
    if hasattr(source, "columns"):
        return frame_rows(source)
    if not isinstance(source, Mapping):
        return cast(Iterable[Any], source)
    if source and all(hasattr(part, "features") for part in source.values()):
        return cast(Iterable[Any], source[choose_split(corpus.split, list(source), "The dataset")])
    return rows_of(source)


def _as_ids(source: Any) -> NDArray[Any] | None:
    """An array or a tensor of integers."""
    if "int" not in str(getattr(source, "dtype", "")):
        return None
    return np.asarray(source.cpu() if hasattr(source, "cpu") else source)


def _of_tokens(corpus: Corpus, name: str, source: str | Path, windows: TokenWindows) -> Sample:
    return Sample(
        name=corpus.name or name,
        source=_public(source),
        origin=_origin(source),
        seed=corpus.seed,
        documents=windows,
        heeded=frozenset(["token_dtype"] if isinstance(source, Path) else []),
    )


def _from_lm_eval(corpus: Corpus, is_shuffled: bool) -> Sample:
    task = NamedTask(corpus, is_shuffled)
    source, path = TASK_PREFIX + task.name, Path(str(corpus.task)).expanduser()
    return Sample(
        name=corpus.name or task.name,
        source=source,
        origin=_origin(path if path.is_file() else source),
        seed=corpus.seed,
        is_task=task.has_answers,
        prompting=_prompting(shots=task.shots, chat=corpus.chat) if task.has_answers else "",
        documents=Spool(task.documents()),
        task_versions=task.versions,
        grader=task.grader,
    )


def _from_hub(corpus: Corpus, name: str, dataset: HubDataset) -> Sample:
    from ranklaw.corpus.hub import sample_rows  # datasets takes a second to import.

    dataset = replace(
        dataset, config=corpus.config or dataset.config, split=corpus.split or dataset.split
    )
    if not corpus.answer_field:
        corpus = replace(corpus, fields=corpus.fields or dataset.fields)
    if corpus.fetch == "stream" and not dataset.first_rows:
        name += "-streamed"
        note(f"{name} is the first rows of {dataset.path}, not the paper's shuffled sample.")
    source = " ".join(filter(None, [_HUB_PREFIX + dataset.path, dataset.config, dataset.split]))
    return _collect(corpus, name, source, sample_rows(dataset, corpus), _FOR_THE_HUB)


def _shuffle(corpus: Corpus, read: Callable[[], Iterator[Record]]) -> Iterator[tuple[int, Record]]:
    """The sampled rows in sample order. One pass counts the rows and a second keeps the chosen."""
    rows = sum(1 for _ in read())
    order = sample_order(corpus, rows)
    chosen = np.zeros(rows, dtype=bool)
    chosen[order] = True
    kept = Spool(record for record, keep in zip(read(), chosen, strict=True) if keep)
    for row, index in zip(order, np.searchsorted(np.flatnonzero(chosen), order), strict=True):
        yield int(row), kept[index]


def _collect(
    corpus: Corpus,
    name: str,
    source: str | Path,
    rows: Iterable[tuple[int, Record]],
    heeded: Iterable[str] = (),
) -> Sample:
    fields: dict[str, list[str]] = {}
    task = None
    if corpus.answer_field:
        rows = spooled = Spool(rows)
        task = Task(corpus, lambda: (record for _, record in spooled))
    kinds: set[str] = set()

    def documents() -> Iterator[Document]:
        for row, record in islice(rows, corpus.limit):
            if record.file not in fields:  # The files of a folder may differ in their fields.
                fields[record.file] = choose_fields(corpus, record)
            content = (
                task.document(record) if task else _content(corpus, fields[record.file], record)
            )
            name = next((str(record[key]) for key in ID_FIELDS if key in record), str(row))
            group = text_of(record, corpus.group_field) if corpus.group_field else None
            document = labelled(content, name, group, record.place)
            kinds.add(_kind_of(document))
            if len(kinds) > 1:
                raise RanklawError(
                    f"{record.place}: the corpus mixes {' and '.join(sorted(kinds))}. Score each "
                    "on its own, and make every conversation a list of messages."
                )
            yield document

    spool = Spool(documents())
    posing = {name: getattr(corpus, name) for name in ("template", "shots", "chat", "choices")}
    if not len(spool):
        raise RanklawError(f"{source} holds no documents. Give a corpus with some text in it.")
    is_joined = task is not None or any(len(own) > 1 for own in fields.values())
    heeded = {*heeded, "separator"} if is_joined else set(heeded)
    if all(fields):  # Only files of records give their name.
        heeded.discard("document_per")
    return Sample(
        name=corpus.name or name,
        source=_public(source),
        origin=_origin(source),
        fields=tuple(dict.fromkeys(chain.from_iterable(fields.values()))),
        seed=corpus.seed,
        is_task=task is not None or "conversations" in kinds,
        prompting=_prompting(**posing) if task else "",
        documents=spool,
        heeded=frozenset(heeded),
    )


def _kind_of(document: Document) -> str:
    if document.conversation is not None:
        return "conversations"
    return "plain text" if document.ids is None else "token ids"


def _content(corpus: Corpus, fields: list[str], record: Record) -> Document:
    if all(is_conversation(record, name) for name in fields):
        return conversation_document(record, fields)
    if corpus.chat:
        raise RanklawError(
            "--chat needs a messages field, or a prompt and --answer-field. Add them."
        )
    if len(fields) == 1 and holds_ids(record, fields[0]):
        return ids_document(record, fields[0], is_named=bool(corpus.fields))
    separator = "\n" if corpus.separator is None else corpus.separator
    return Document(separator.join(text_of(record, name) for name in fields))


def _prompting(**parts: object) -> str:
    return ", ".join(f"{name} {value!r}" for name, value in parts.items() if value)


def _public(source: str | Path) -> str:
    """A manifest holds no path."""
    return source.resolve().name if isinstance(source, Path) else source


def _origin(source: str | Path) -> str:
    return origin_of(str(source.resolve())) if isinstance(source, Path) else origin_of(source)


def origin_of(source: str) -> str:
    return hashlib.sha256(os.fsencode(source)).hexdigest()[:16]


def _name_of(path: Path) -> str:
    """A file's name without suffixes, or the last folder of a glob that has no wildcard."""
    if path.is_file():
        return (
            re.sub(r"(?i)(\.[a-z]+)?(\.(gz|gzip|zst|zstd|xz|bz2))?$", "", path.name, count=1)
            or "text"
        )
    return next(part for part in reversed(path.parts) if not re.search(r"[*?\[]", part))


def _pydoc_records() -> Iterator[Record]:
    """Python's language reference, in passages that end at a paragraph."""
    from pydoc_data.topics import topics

    seen = set()
    for topic, text in sorted(topics.items()):
        passage = ""
        for number, paragraph in enumerate(text.split("\n\n")):
            if paragraph in seen:  # Broad topics repeat the text of narrow ones.
                continue
            seen.add(paragraph)
            passage += paragraph + "\n\n"
            if len(passage) >= _PYDOC_PASSAGE_CHARACTERS:
                yield Record(topic, {"id": f"{topic}:{number}", "text": passage, "topic": topic})
                passage = ""
