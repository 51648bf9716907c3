"""Corpora as people save them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ranklaw
from ranklaw import Corpus, RanklawError, RanklawWarning
from ranklaw.corpus import catalog, draw_sample, hub
from ranklaw.files import limits
from support import cli, texts_of, write_jsonl

TEXTS = ["Café, naïve; “quoted”", 'Two\nlines with "quotes"', "Third | one"]
ROWS = [{"id": n, "text": text} for n, text in enumerate(TEXTS)]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def delimited(delimiter=",", header=("id", "text")):
    content = io.StringIO()
    writer = csv.writer(content, delimiter=delimiter, lineterminator="\n")
    writer.writerows([header, *(row.values() for row in ROWS)])
    return content.getvalue()


CONTENTS = {
    "a.jsonl": JSONL,
    "blank-lines.JSONL": "\n" + JSONL.replace("}\n", "}\n\n"),
    "lines.json": JSONL,
    "array.json": json.dumps(ROWS, indent=2),
    "array.jsonl": json.dumps(ROWS),
    "strings.json": json.dumps(TEXTS),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "columns.json": json.dumps({"id": [0, 1, 2], "text": TEXTS}),
    "no-suffix": JSONL,
    "a.csv": delimited(),
    "a.tsv": delimited("\t"),
    "semicolons.csv": delimited(";"),
    "case.csv": delimited(header=("ID", "Text ")),
    "spaced.csv": re.sub(r"(?m)^(id|\d),", r"\1, ", delimited()),
    "title.csv": "My export, spring\n\n" + delimited(";") + ";\n\n",
    "called-title.csv": "Title\n\n" + delimited(";", header=("number", "text")),
    "other-name.csv": "Export\n" + delimited(header=("id", "passage")),
}
SAVINGS = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "bz2": lambda text: bz2.compress(text.encode()),
    "zstd": lambda text: pa.compress(text.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", CONTENTS)
def test_every_way_of_saving_gives_the_same_documents(tmp_path, name, saving):
    path = tmp_path / (
        name + {"gzip": ".gz", "zstd": ".zst", "xz": ".xz", "bz2": ".bz2"}.get(saving, "")
    )
    path.write_bytes(SAVINGS[saving](CONTENTS[name]))
    assert texts_of(path) == TEXTS


@pytest.mark.parametrize(("above", "below"), [("Export", "Source: us"), ("```csv", "```")])
def test_a_table_between_two_lines_is_not_read_as_one_column(tmp_path, above, below):
    (tmp_path / "a.csv").write_text(f"{above}\nid,text,topic\n1,One,a\n2,Two,b\n{below}\n")
    with pytest.raises(RanklawError, match="line 5 has 1 cells, but the header has 3"):
        texts_of(tmp_path / "a.csv")


def test_parquet_and_iterables(tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    assert texts_of(tmp_path / "a.parquet") == texts_of(iter(TEXTS)) == texts_of(ROWS) == TEXTS


def test_standard_input(model, tmp_path):
    result = cli("score", model, "--corpus", "-", "--out", tmp_path, input=JSONL)
    assert result.exit_code == 0
    assert [(entry.corpus, entry.documents) for entry in ranklaw.measurements(tmp_path)] == [
        ("stdin", 3)
    ]


def test_a_code_page_is_read_with_a_note_and_can_be_overridden(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(delimited().encode("cp1252"))
    with pytest.warns(RanklawWarning, match=r"a\.csv was read as cp1252.*--encoding"):
        assert texts_of(path) == TEXTS
    path.write_bytes("text\nЖизнь\n".encode("cp1251"))
    assert texts_of(path, encoding="cp1251") == ["Жизнь"]
    with pytest.raises(RanklawError, match=r"a\.csv, line 2 is not valid UTF-8"):
        texts_of(path, encoding="utf-8")


@pytest.mark.parametrize(
    "text",
    ["The fighting −69 kg class", "µ,€", "# coding: cp1252\né", "╔══╗║▒▒║", "\x1b[2Jx", "ab",
     "東京", "Ã©tÃ©", "a" + "東京 " * 200_000],
    ids=lambda text: ascii(text[:9]),
)  # fmt: skip
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unusual_unicode_is_never_taken_for_a_code_page(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert texts_of(tmp_path / "a.txt") == [text]


def test_compression_goes_by_the_content(tmp_path):
    (tmp_path / "unpacked.jsonl.gz").write_text(JSONL, "utf-8")
    (tmp_path / "packed.jsonl").write_bytes(gzip.compress(JSONL.encode()))
    assert texts_of(tmp_path / "unpacked.jsonl.gz") == texts_of(tmp_path / "packed.jsonl") == TEXTS


def test_folders_and_globs(tmp_path):
    for name in "a.md", "deep/b.py", ".git/config", "deep/c.txt":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"in {name}")
    (tmp_path / "logo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)))
    with pytest.warns(RanklawWarning, match="Skipped 1 of 4 files"):
        assert texts_of(tmp_path) == ["in a.md", "in deep/b.py", "in deep/c.txt"]
    assert texts_of(f"{tmp_path}/**/*.py") == ["in deep/b.py"]
    groups = {d.id: d.group for d in draw_sample(Corpus(tmp_path, group_field="suffix")).documents}
    assert groups == {"a.md": ".md", "deep/b.py": ".py", "deep/c.txt": ".txt"}


def test_text_files_split_on_request(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("one\ntwo\n\n \nthree\n")
    assert texts_of(path, document_per="line") == ["one", "two", "three"]
    assert texts_of(path, document_per="paragraph") == ["one\ntwo", "three"]


def test_fields():
    rows = [{"question": "Why?", "answer": 42, "meta": {"notes": ["deep"]}, "hint": "None."}]
    assert texts_of(rows, fields=["Question", "answer", "meta.notes.0"]) == ["Why?\n42\ndeep"]
    with pytest.raises(RanklawError, match="fields are: question, answer, meta, hint"):
        texts_of(rows)
    with pytest.raises(RanklawError, match="'meta' is of type dict"):
        texts_of(rows, fields=["meta"])


def test_the_sample_is_the_papers(tmp_path):
    texts = [f"text {n}" for n in range(50)]
    expected = datasets.Dataset.from_dict({"text": texts}).shuffle(seed=42)["text"][:7]
    sample = draw_sample(Corpus(write_jsonl(tmp_path / "a.jsonl", texts), limit=7))
    assert [document.text for document in sample.documents] == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", JSONL + "{broken\n", r"a\.jsonl, line 4 is not valid JSON"),
        ("a.jsonl", JSONL + "7\n", r"a\.jsonl, line 4 is of type int"),
        ("a.jsonl", JSONL + '{"text": "\\ud800"}', "line 4 holds half of a surrogate"),
        ("a.jsonl", '{"id": 4, "url": "B"}\n' + JSONL, "line 1 has no field 'text'"),
        ("a.json", '[\n{"text": "a"},\n{"text" "b"}\n]', r"a\.json, line 3"),
        ("a.csv", "id,text\n1,a\n2,b,c\n", r"a\.csv, line 3 has 3 cells"),
        ("a.csv", 'id,text\n1,a\n2,"open\n', r"a\.csv, line 3 is malformed"),
        ("a.csv", "text,Text\na,b\n", "two columns"),
        ("a.parquet", "not parquet", "not a readable Parquet"),
        ("a.txt", "%PDF-1.7", "is a PDF"),
        ("a.jsonl", '{"text": "a", "x": ' + "[" * 101 + "]" * 101 + "}", "limit of 100 levels"),
        ("a.json", "[" * 100_000, "limit of 100 levels"),
    ],
    ids=lambda value: value[-24:],
)
def test_bad_input_is_named_with_its_place(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(RanklawError, match=message):
        texts_of(tmp_path / name)


def test_a_cut_archive_is_refused(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(JSONL.encode())[:-12])
    with pytest.raises(RanklawError, match="damaged or cut short"):
        texts_of(tmp_path / "a.jsonl.gz")


def test_limits_on_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 10_000)
    (tmp_path / "bomb.txt.gz").write_bytes(gzip.compress(b"a\n" * 1_000_000))
    with pytest.raises(RanklawError, match="expands to over 200 times"):
        texts_of(tmp_path / "bomb.txt.gz")
    monkeypatch.setattr(limits, "DOCUMENT_CHARACTERS", 100)
    (tmp_path / "long.txt").write_text("line\n" * 21)
    for source in tmp_path / "long.txt", ["a" * 101]:
        with pytest.raises(RanklawError, match="limit of 100 characters"):
            texts_of(source)


def test_a_missing_file_is_not_sought_on_the_hub():
    with pytest.raises(RanklawError, match=r"No files found at data/corpus\.jsonl"):
        texts_of("data/corpus.jsonl")


class TestHubDatasets:
    """The real loading code, on local folders with the layout of the Hub's."""

    @pytest.fixture(autouse=True)
    def local_hub(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
        monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
        self.root = tmp_path

    def publish(self, path, config, splits):
        folder = self.root / path
        folder.mkdir(parents=True)
        files = [{"split": split, "path": f"{split}.parquet"} for split in splits]
        card = {"configs": [{"config_name": config or "default", "data_files": files}]}
        (folder / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")
        for split, rows in splits.items():
            pq.write_table(pa.Table.from_pylist(rows), folder / f"{split}.parquet")

    @pytest.mark.parametrize("name", ["wikipedia", "humaneval", "hotpotqa", "auslegal", "c4"])
    def test_the_papers_corpora(self, name):
        spec = catalog.CORPORA[name]
        rows = [{field: f"{field} {n}" for field in spec.fields} for n in range(1200)]
        self.publish(spec.path, spec.config, {spec.split: rows, "other": rows[:1]})
        chosen = (
            rows if name == "c4" else datasets.Dataset.from_list(rows).shuffle(seed=42).to_list()
        )
        texts = [document.text for document in draw_sample(Corpus(name)).documents]
        assert texts == ["\n".join(row.values()) for row in chosen[:1000]]

    def test_github_is_the_long_documents_of_its_part_of_the_pile(self, monkeypatch):
        folder = self.root / catalog.CORPORA["github"].path
        folder.mkdir(parents=True)
        for name in "val", "test":
            cases = [(name * 200, "Github"), ("short", "Github"), ("prose" * 200, "ArXiv")]
            lines = [json.dumps({"text": t, "meta": {"pile_set_name": s}}) for t, s in cases]
            (folder / f"{name}.jsonl.zst").write_bytes(SAVINGS["zstd"]("\n".join(lines)))
        assert texts_of("github") == ["val" * 200, "test" * 200]
        cached = folder.rename(self.root / "cached")
        monkeypatch.setattr(hub, "hf_hub_download", lambda _, name, **__: str(cached / name))
        assert texts_of("github") == ["val" * 200, "test" * 200]  # Offline, from the Hub's cache.

    def test_config_and_split(self):
        self.publish("owner/set", "en", {"train": ROWS[:1], "test": ROWS})
        assert texts_of("hf:owner/set", config="en", split="test") == TEXTS
        with pytest.raises(RanklawError, match=r"splits train, test\. Choose one with --split"):
            texts_of("hf:owner/set")
        with pytest.raises(RanklawError, match=r"'fr' not found.*--config"):
            texts_of("hf:owner/set", config="fr")

    def test_a_large_download_needs_a_decision(self, monkeypatch):
        monkeypatch.setattr(hub, "LARGE_DOWNLOAD_BYTES", 100)
        self.publish("wikimedia/wikipedia", "20231101.en", {"train": ROWS})
        with pytest.raises(RanklawError, match=r"--fetch download.*--fetch stream"):
            texts_of("wikipedia")
        with pytest.warns(RanklawWarning, match="not the paper's"):
            assert draw_sample(Corpus("wikipedia", fetch="stream")).name == "wikipedia-streamed"
        assert texts_of("wikipedia", fetch="download") == texts_of("wikipedia") == TEXTS

    def test_a_corrupt_file_is_not_blamed_on_the_options(self):
        self.publish("owner/set", "en", {"train": ROWS})
        for path in (self.root / "owner/set").rglob("*.parquet"):
            path.write_bytes(path.read_bytes()[:-20])
        with pytest.raises(RanklawError, match="Parquet") as error:
            texts_of("hf:owner/set")
        assert "--config" not in str(error.value)

    def test_a_loading_script(self):
        (self.root / "owner/old").mkdir(parents=True)
        (self.root / "owner/old/old.py").write_text("raise SystemExit")
        with pytest.raises(RanklawError, match=r"needs a loading script.*Parquet copy"):
            texts_of("hf:owner/old")

    def test_an_unreachable_dataset(self):
        with pytest.raises(RanklawError, match="neither a file here nor a Hub dataset"):
            texts_of("owner/absent")


FRAME = pd.DataFrame(ROWS)
WRITERS = {
    "a.xlsx": FRAME.to_excel,
    "titled.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=3, startcol=2),
    "a.pq": FRAME.to_parquet,
    "data.jl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "saved": lambda path: datasets.Dataset.from_list(ROWS).save_to_disk(path),
    **{
        f"{orient}.json": lambda path, orient=orient: FRAME.to_json(path, orient=orient)
        for orient in ("columns", "index", "split", "table", "records")
    },
}


@pytest.mark.parametrize("name", WRITERS)
def test_files_as_their_own_libraries_write_them(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert texts_of(tmp_path / name) == TEXTS


def test_tables_in_memory_give_their_rows(tmp_path):
    splits = datasets.DatasetDict(
        train=datasets.Dataset.from_list(ROWS[:1]), test=datasets.Dataset.from_list(ROWS)
    )
    splits.save_to_disk(tmp_path)
    for source in FRAME, FRAME.text, pa.Table.from_pylist(ROWS), FRAME.to_dict("list"):
        assert texts_of(source) == TEXTS
    for source in splits, tmp_path:
        assert texts_of(source, split="test") == TEXTS
        with pytest.raises(RanklawError, match="splits train, test"):
            texts_of(source)


def test_json_values_read_as_written(tmp_path):
    (tmp_path / "a.jsonl").write_text(
        '{"text": NaN}\n{"text": 2.50}\n{"text": true}\n{"text": 1E3}'
    )
    assert texts_of(tmp_path / "a.jsonl") == ["", "2.50", "true", "1E3"]
    assert texts_of(pd.DataFrame({"text": ["a", None, pd.NA]})) == ["a", "", ""]
    (tmp_path / "a.log").write_text(JSONL, "utf-8")
    assert texts_of(tmp_path / "a.log", format="text") == [JSONL]


@pytest.mark.parametrize(
    ("name", "content", "field", "texts"),
    [
        ("a.tsv", 'id\ttext\n1\t"Go on\n2\tand on\n3\tend"\n', (), ['"Go on', "and on", 'end"']),
        ("a.tsv", 'id\ttext\n1\t"Stop," he said.\n', (), ['"Stop," he said.']),
        ("a.csv", "sentence,type\none,code\ntwo,text\n", "sentence", ["one", "two"]),
        ("a.csv", "id,sentence\n1,one\n2,text\n3,six\n", (), ["one", "text", "six"]),
        ("a.csv", ",review\n0,good\n1,bad\n2,fair\n", (), ["good", "bad", "fair"]),
        ("a.csv", "Exported,today\nid,text\n1,one\n", (), ["one"]),
        ("a.csv", "text\none, two\nthree\n", (), ["one, two", "three"]),
        ("a.csv", "text,a-b,a_b\none,1,2\n", (), ["one"]),
    ],
)  # fmt: skip
def test_each_row_is_a_document(tmp_path, name, content, field, texts):
    (tmp_path / name).write_text(content)
    assert texts_of(tmp_path / name, fields=field) == texts


def test_a_data_row_is_never_taken_for_the_header(tmp_path):
    (tmp_path / "a.csv").write_text("sentence,type\none,code\ntwo,text\nsix,code\n")
    with pytest.raises(RanklawError, match="fields are: sentence, type"):
        texts_of(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["train.jsonl", "train.jsonl.xz"])
def test_a_readme_beside_records_is_left_out(tmp_path, name):
    (tmp_path / "README.md").write_text("About")
    (tmp_path / name).write_bytes(SAVINGS["xz" if "xz" in name else "utf-8"](JSONL))
    with pytest.warns(RanklawWarning, match=r"Left out .*README\.md"):
        assert texts_of(tmp_path) == TEXTS


@pytest.mark.parametrize("out", ["ranklaw-out", "."])
def test_a_store_is_no_part_of_the_corpus_around_it(model, tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "a.jsonl", TEXTS)
    first = ranklaw.score(model, ".", out)
    (tmp_path / out / "report.html").write_text("<p>")
    assert ranklaw.score(model, ".", out) == first


def test_files_come_in_one_order_on_every_system(tmp_path):
    for name in "b.txt", "C.txt", "a.txt":
        (tmp_path / name).write_text(name)
    assert texts_of(tmp_path) == ["C.txt", "a.txt", "b.txt"]


def test_two_corpora_in_memory_both_stay(model, tmp_path):
    ranklaw.score(model, [Corpus(TEXTS[:1]), Corpus(TEXTS[1:])], tmp_path)
    found = [(row.corpus, row.documents) for row in ranklaw.metrics(tmp_path, 1)]
    assert found == [("texts", 1), ("texts-2", 2)]


def test_the_sheet_that_fits_is_read_and_two_are_refused(tmp_path):
    sheets = {
        "cover": {"title": ["Quiz"]},
        "prompts": {"q": ["draft"]},
        "final": {"q": ["Why?"], "a": ["So."], "text": ["Hello"]},
    }

    def workbook(sheets):
        with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
            for name, columns in sheets.items():
                pd.DataFrame(columns).to_excel(writer, sheet_name=name, index=False)
        return tmp_path / "a.xlsx"

    assert texts_of(workbook(sheets)) == ["Hello"]
    assert texts_of(workbook(sheets), prompt_field="q", answer_field="a") == ["Why? So."]
    with pytest.raises(RanklawError, match=r"several sheets .* final, copy"):
        texts_of(workbook(sheets | {"copy": sheets["final"]}))


@pytest.mark.parametrize(
    ("name", "content", "fix", "texts"),
    [
        ("a.txt", '{"text": "a"}\n', {"format": "jsonl"}, ["a"]),
        ("a.tsv", 'text\n"a\nb"', {"format": "text"}, ['text\n"a\nb"']),
        (
            "a.jsonl",
            '{"text": "a", "messages": [{"role": "user", "content": "b"}]}',
            {"fields": "text"},
            ["a"],
        ),
    ],
)
def test_a_file_with_two_readings_is_refused_until_one_is_chosen(
    tmp_path, name, content, fix, texts
):
    (tmp_path / name).write_text(content)
    with pytest.raises(RanklawError, match=r"--f(ormat|ield) text"):
        texts_of(tmp_path / name)
    assert texts_of(tmp_path / name, **fix) == texts
