"""Numbers and result tables as people write them."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ranklaw
from ranklaw import RanklawError
from ranklaw.quantities import format_size, parse_number, parse_size

SWAP_MARKS = str.maketrans(",.", ".,")


@pytest.mark.parametrize(
    ("text", "size"),
    [("70M", 7e7), ("1.4B", 1.4e9), ("1,4 b", 1.4e9), ("1e9", 1e9), ("1,200,000", 1.2e6),
     ("1.200.000", 1.2e6), ("1 200 000", 1.2e6), ("12 billion", 12e9), ("1,200", 1200)],
)  # fmt: skip
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "big", "0", "-5M", "1,20,0", "1.2.3", "12X", "1e999", "5%"])
def test_non_sizes(text):
    with pytest.raises(RanklawError, match="is not a"):
        parse_size(text)


@given(st.integers(1, 10**15), st.sampled_from(["{}", "{:,}", "{:_}", "{:.17e}", "{:,.1f}"]))
def test_any_spelling_of_a_size_reads_back(size, spelling):
    text = spelling.format(size)
    assert parse_size(text) == parse_number(text.translate(SWAP_MARKS), mark=",") == size
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.005)


@given(st.text("0123456789.,eE+-%kMb _", max_size=12) | st.text(max_size=6))
def test_any_text_gives_a_number_or_a_clear_error(text):
    try:
        assert np.isfinite(parse_number(text))
    except RanklawError as error:
        message = str(error)
        assert repr(text) in message


@given(
    rates=st.lists(st.integers(1, 999), min_size=3, max_size=3, unique=True),
    delimiter=st.sampled_from(",;\t|"),
    decimal_commas=st.booleans(),
    rate_style=st.sampled_from(["{:.3f}", "{:.1%}", "{:e}"]),
    size_style=st.sampled_from([str, format_size, "{:,}".format, "{:e}".format]),
    header=st.sampled_from(["params k rbp", "Params K RBP"]),
    title=st.sampled_from(["", "Résultats, 2026\n\n", "sep=;\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_a_table_gives_the_same_fit_however_it_is_saved(
    tmp_path_factory,
    rates,
    delimiter,
    decimal_commas,
    rate_style,
    size_style,
    header,
    title,
    newline,
    encoding,
):
    sizes, rates = [125_000, 70_000_000, 1_400_000_000], np.array(rates) / 1000
    rows = [[size_style(s), "1", rate_style.format(r)] for s, r in zip(sizes, rates, strict=True)]
    if decimal_commas:
        rows = [[cell.translate(SWAP_MARKS) for cell in row] for row in rows]
    lines = [
        delimiter.join(f'"{c}"' if delimiter in c else c for c in r)
        for r in [header.split(), *rows]
    ]
    path = tmp_path_factory.mktemp("table") / "results.csv"
    path.write_bytes((title + newline.join(lines)).encode(encoding))
    slope, intercept = np.polyfit(np.log(sizes), np.log(-np.log(rates)), 1)
    (law,) = ranklaw.fit(path)
    assert (law.alpha, np.log(law.c)) == pytest.approx((-slope, intercept), abs=1e-9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("size,k,rbp\n1M,1,0.4\n", "no column params. Its columns are: size, k, rbp"),
        ("params,k,accuracy\n1M,1,0.4\n", "no column rbp or"),
        ("params,k,rbp\n1M,,0.4\n", "line 2 needs a column k"),
        ("params,k,rbp\n1M,1,0.4\nlarge,1,0.5\n", "line 3, column params: 'large' is not a number"),
        ("params,k,rbp\n1M,1,45\n", "line 2: rbp is 45.*45%"),
        ("params,cross_entropy\n1M,1e300\n", "which no loss is"),
        ('params,cross_entropy\n1.400,3.5\n2.800,"3,1"\n', "mixes decimal commas and points"),
        ("params,k,rbp\n1M,1,0,45\n", "line 2 has 4 cells"),
        ("params,k,rbp\n1M,5,0.4\n2M,5,0.5\n", "no rows for k = 1, only for 5"),
    ],
)
def test_bad_tables_are_explained(tmp_path, content, message):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(RanklawError, match=message):
        ranklaw.fit(tmp_path / "t.csv", 1)


def test_metrics_make_a_table(lawful_store):
    from_table = ranklaw.fit(ranklaw.metrics(lawful_store).to_frame())
    assert len(from_table) == 4
    for law in ranklaw.fit(lawful_store):
        (twin,) = from_table.where(metric=law.metric, k=law.k)
        assert (twin.alpha, twin.models) == (pytest.approx(law.alpha), 5)


@pytest.mark.parametrize(
    ("content", "sizes", "losses"),
    [
        ("params;cross_entropy\n160;4,125\n410;3,412\n1.400;3,05\n2.800;2,75",
         [160, 410, 1400, 2800], [4.125, 3.412, 3.05, 2.75]),
        ("params;cross_entropy\n160;4,125\n1.400;3,412\n2.800;2,750",
         [160, 1400, 2800], [4.125, 3.412, 2.75]),
        ('params,cross_entropy\n160,4.125\n"1,400",3.412', [160, 1400], [4.125, 3.412]),
        ("model,params,cross_entropy\na,1,4\nb,1,4\nc,1,4\nd,2,3\ne,9,2.9",
         [1, 1, 1, 2, 9], [4, 4, 4, 3, 2.9]),
        ("params,cross_entropy\n1,4\n1,4\n2,3\n9,2.9", [1, 1, 2, 9], [4, 4, 3, 2.9]),
        ("params,cross_entropy,learning-rate,learning_rate\n1,4,1,2\n2,3,1,2", [1, 2], [4, 3]),
    ],
)  # fmt: skip
def test_every_row_counts_as_written(tmp_path, content, sizes, losses):
    (tmp_path / "t.csv").write_text(content)
    (law,) = ranklaw.fit(tmp_path / "t.csv")
    slope = np.polyfit(np.log(sizes), np.log(losses), 1)[0]
    assert (law.models, law.alpha) == (len(sizes), pytest.approx(-slope))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_crashed_runs_are_named(tmp_path, suffix):
    runs = pd.DataFrame(
        {"model": list("abcd"), "params": [1, None, 4, 8], "cross_entropy": [4, None, 2, np.inf]}
    )
    path = tmp_path / f"t.{suffix}"
    (runs.to_csv if suffix == "csv" else runs.to_excel)(path)
    with pytest.warns(ranklaw.RanklawWarning, match=r"skipped \w+ 3, \w+ 5"):
        assert ranklaw.fit(path)[0].alpha == pytest.approx(0.5)


@pytest.mark.parametrize("orient", ["index", "columns", "records", "split", "table"])
def test_json_from_pandas_with_named_rows(tmp_path, orient):
    runs = pd.DataFrame({"params": [1e7, 1e8, 1e9], "cross_entropy": [4, 2, 1]}, list("abc"))
    runs.to_json(tmp_path / "runs.json", orient=orient)
    (law,) = ranklaw.fit(tmp_path / "runs.json")
    assert law.alpha == pytest.approx(math.log10(2))


def test_one_column_may_give_both_a_runs_name_and_its_id():
    runs = pd.DataFrame(
        {"name": list("abc"), "params": [1e7, 1e8, 1e9], "cross_entropy": [4, 2, 1]}
    )
    assert ranklaw.fit(runs, columns={"id": "name"}) == ranklaw.fit(runs)
