import gzip
import threading
import warnings
import zipfile
from compression import zstd
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import varimp
from tests.support import needs_real_tables
from tests.tables import REAL_FOLDER
from varimp import InputError
from varimp.io import parsing
from varimp.io.reading import read_text
from varimp.io.settings import Reading
from varimp.io.sources import TableSource
from varimp.work import Workers

N = 30
CLEAN = pd.DataFrame(
    {
        "price": np.where(np.arange(N) == 3, np.nan, np.arange(N) * 123.25),
        "count": np.arange(N) % 7,
        "city": ["Zürich, CH", "NA", "東京"] * 10,
        "code": ["020", "130", "007"] * 10,
        "day": pd.date_range("2024-01-05", periods=N),
        "paid": [True, False] * 15,
    }
)
TEXT = CLEAN.to_csv(index=False)


def read(path, **settings):
    source = TableSource(path, Reading.of(Workers(), **settings))
    return source.take(np.arange(len(source))).data


def assert_clean(frame):
    pd.testing.assert_frame_equal(frame, CLEAN, check_dtype=False)
    assert [frame[name].dtype.kind for name in ("price", "count", "day", "paid")] == list("fiMb")


def spaced(text):
    return "\n".join(line.replace(",", ", ").replace(",  CH", ", CH") for line in text.splitlines())


VARIANTS = {
    "clean": TEXT.encode(),
    "semicolons": CLEAN.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y").encode(),
    "marked": TEXT.encode("utf-8-sig"),
    "utf-16": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "title": ("Sales, by day\n\nExported by the shop\n" + TEXT).encode(),
    "padded title": ("Sales,,,,,\n,,,,,\n" + TEXT).encode(),
    "empty rows": (TEXT.replace("\n", "\n\n,,,,,\n", 3) + "  \n\n").encode(),
    "spaces": spaced(TEXT).encode(),
    "letter case": TEXT.replace("True", "TRUE").replace("Zürich, CH", "ZÜRICH, ch", 2).encode(),
    "month first": CLEAN.to_csv(index=False, date_format="%m/%d/%y").encode(),
    "month names": CLEAN.to_csv(index=False, date_format="%d %b %Y").encode(),
    "markers": TEXT.replace("\n,", "\nN/A,").encode(),
    "thousands": CLEAN.assign(price=CLEAN["price"].map("${:,.2f}".format, na_action="ignore"))
    .to_csv(index=False)
    .encode(),
    "units": TEXT.replace("\n", "\nCHF,items,,,,\n", 1).encode(),
    "one unit": TEXT.replace("\n", "\n$,,,,,\n", 1).encode(),
    "total": (TEXT + "Total,85,,,,\n").encode(),
    "decomposed": TEXT.replace("ü", "u\u0308", 1).encode(),
    "wide title": ("Sales,2020,Q1,draft,v2\n" + TEXT).encode(),
    "longer rows": TEXT.replace("\n", ",\n").replace(",\n", "\n", 1).encode(),
    "trailing separators": TEXT.replace("\n", ",\n").encode(),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_as_the_clean_file(name, tmp_path):
    (tmp_path / "table.txt").write_bytes(VARIANTS[name])
    assert_clean(read(tmp_path / "table.txt"))


def test_other_containers(tmp_path):
    (tmp_path / "table.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("table.csv", TEXT)
    CLEAN.to_parquet(tmp_path / "table.parquet")
    with pd.ExcelWriter(tmp_path / "table.xlsx") as book:
        pd.DataFrame({"read": ["me"], "first": [1]}).to_excel(book, sheet_name="About")
        CLEAN.to_excel(book, sheet_name="Sales", index=False, startrow=2, startcol=1)
    for name in ("table.csv.gz", "table.zip", "table.parquet"):
        assert_clean(read(tmp_path / name))
    assert_clean(read(tmp_path / "table.xlsx", sheet="Sales"))
    assert "sheet='Sales'" in TableSource(tmp_path / "table.xlsx", Reading()).notes[0]


def test_a_file_without_a_header_is_recognised(tmp_path):
    CLEAN.to_csv(tmp_path / "table.csv", index=False, header=False)
    frame = read(tmp_path / "table.csv")
    assert frame.columns.tolist() == [f"column_{number}" for number in range(1, 7)]
    assert_clean(frame.set_axis(CLEAN.columns, axis=1))
    CLEAN[["price", "count", "count"]].set_axis(range(3), axis=1).to_csv(tmp_path / "table.csv", index=False)
    assert read(tmp_path / "table.csv").columns.tolist() == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("content", "message", "settings", "expected"),
    [
        ("a,b\né,1\n".encode("latin-1"), "encoding=", {"encoding": "windows-1252"}, "é"),
        (b"a,b\n01/02/2024,1\n03/04/2024,2\n", "dates=", {"dates": "dmy"}, pd.Timestamp("2024-02-01")),
        (b"a\tb\n1,234\t1\n5,678\t2\n", "decimal=", {"decimal": ","}, 1.234),
        (
            ("a,b\n" + "".join(f"{n}.5,1\n" for n in range(40)) + "unknown,1\n").encode(),
            "missing=",
            {"missing": "unknown"},
            0.5,
        ),
        (b"a;b\n1.234;1\n12;2\n", "decimal=", {"decimal": ","}, 1234),
        (b"2020,kind\n" + b"7,x\n8,y\n" * 20, "header=True", {"header": True}, 7),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(content, message, settings, expected, tmp_path):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "table.csv")
    assert read(tmp_path / "table.csv", **settings).iloc[0, 0] == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"a,b,c\n1,2,3\n4,5,6\n7,8\n1,2,3\n", "Line 4 .* has 2 cells"),
        ("t.csv.gz", gzip.compress(TEXT.encode())[:-30], "cut off"),
        ("t.xlsx", b"a,b\n", "workbook"),
        ("t.parquet", b"a,b\n", "Parquet"),
    ],
)
def test_damage_is_named(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


@given(st.text(st.sampled_from('ab10.,;\t"\n\r -/()%$e'), max_size=60))
def test_any_text_gives_a_table_or_a_refusal(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("fuzz") / "table.csv"
    path.write_text(text, newline="")
    try:
        assert len(read(path)) <= len(text)
    except InputError as error:
        assert str(error)  # noqa: PT017


def test_frames_get_the_same_reading_and_options():
    untidy = CLEAN.assign(
        price=CLEAN["price"].map(str, na_action="ignore").fillna(" "),
        day=CLEAN["day"].dt.strftime("%m/%d/%y"),
    )
    assert_clean(read(untidy))
    changed = read(CLEAN, missing=[0], categorical="count")
    assert (changed["count"].dtype, changed["count"].isna().sum(), changed["price"].isna().sum()) == (
        "category",
        5,
        2,
    )


@pytest.mark.parametrize("model", [None, "hgb"])
def test_a_date_counts_through_its_weekday_under_its_own_name(model):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2000-01-01") + pd.to_timedelta(rng.integers(9000, size=400), unit="D")
    table = pd.DataFrame(
        {
            "x": rng.normal(size=400),
            "day": days,
            "z": 1 * (days.year > 2010),
            "y": (days.day_of_week > 4) + rng.normal(0, 0.3, 400),
        }
    )
    result = varimp.analyze(table, "Y", model, max_trees=60, groups={"others": ["x", "z"]})
    assert (result.verdicts["day"], result.columns[1].read_as) == ("needed", "date")
    assert {one.features for one in result.importances.values()} == {("x", "day", "z")}
    assert {group.name: group.verdict for group in result.groups}["others"] == "no evidence"


@needs_real_tables
def test_the_traps_in_the_real_tables():
    ames, adult, telco, bike = (
        read(REAL_FOLDER / f"{name}.csv") for name in ("ames", "adult", "telco_churn", "bike_hour")
    )
    assert (ames["MS SubClass"][0], ames["Alley"][0], ames["Lot Frontage"].dtype.kind) == ("020", "NA", "f")
    assert (adult.shape, adult["column_15"][0]) == ((32561, 15), "<=50K")
    assert telco["TotalCharges"].isna().sum() == 11
    assert bike["dteday"].is_monotonic_increasing
    assert read(REAL_FOLDER / "bank_additional.csv")["cons.price.idx"][0] == 92.893


def test_a_sparse_first_row_and_numeric_markers(tmp_path):
    (tmp_path / "table.csv").write_text("1,,,,0\n2,3,4,5,-999.0\n3,3,4,5,1.5\n")
    assert read(tmp_path / "table.csv", missing="-999")["column_5"].fillna(9).tolist() == [0, 9, 1.5]


LONG = "a,b,c\n" + "120,1.5,word\n" * 500_000  # More than one block.


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_one_job_reads_on_one_thread(n_jobs, tmp_path, monkeypatch):
    (tmp_path / "table.csv").write_text(LONG)
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: started.append(thread) or start(thread))
    assert len(TableSource(tmp_path / "table.csv", Reading.of(Workers(n_jobs)))) == 500_000
    assert bool(started) == (n_jobs > 1)


@pytest.mark.parametrize("n_jobs", [1, 2, None])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"1,2.5", "Line 500,002 .* has 2 cells"),
        (b'1,"2,5"', "Line 500,002 .* has 2 cells"),
        (b"1,2.5,x,", "Line 500,002 .* has 4 cells"),
        (b"1,2.5,caf\xe9", "line 500,002 has the byte 0xE9"),
        (b"1,2.5\xa0,x", "line 500,002 has the byte 0xA0"),
        (b"1,lost,x\n" + b"".join(b"1,%d.5,x\n" % n for n in range(30)), "also 'lost'"),
    ],
    ids=["short", "short and quoted", "long", "byte in text", "byte in a number", "word"],
)
def test_a_fault_at_the_end_of_a_long_file_is_named(row, message, n_jobs, tmp_path):
    (tmp_path / "table.csv").write_bytes(LONG.encode() + row)
    with pytest.raises(InputError, match=message):
        TableSource(tmp_path / "table.csv", Reading.of(Workers(n_jobs)))


@pytest.mark.parametrize("row", ["007,2.5,", '"007",2.5,"x,y"', " 007 ,2.5,x"])
def test_a_code_at_the_end_of_a_long_file_keeps_its_zeros(row, tmp_path):
    (tmp_path / "table.csv").write_text(LONG + row)
    assert read(tmp_path / "table.csv")["a"].tolist()[-2:] == ["120", "007"]


def test_two_reads_at_once_leave_filters_and_options_alone(monkeypatch):
    texts = [(LONG + "lost,2.5,x\nA footnote\n").encode(), (LONG + ",,\n").encode()]
    before, swaps = (list(warnings.filters), pd.get_option("mode.max_threads")), []
    # A race shows only now and then, so also watch for what could cause one.
    for owner, name in ((warnings, "catch_warnings"), (pd, "option_context")):
        enter = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, enter=enter, **k: swaps.append(enter) or enter(*a, **k))
    with ThreadPoolExecutor(2) as pool:
        frames = list(pool.map(lambda text: read_text(text, "t", Reading(missing=("lost",)), []), texts))
    assert list(map(len, frames)) == [500_001, 500_000]
    assert (warnings.filters, pd.get_option("mode.max_threads")) == before
    assert not swaps


@pytest.mark.parametrize("size", [1, 20, 50, 2**22])
@pytest.mark.parametrize("nail", ['5" nail', "nail"])
def test_rows_and_notes_are_the_same_wherever_blocks_end(size, nail, monkeypatch):
    monkeypatch.setattr(parsing, "BLOCK_BYTES", size)
    monkeypatch.setattr(parsing, "BLOCK_BYTES_PER_COLUMN", 0)
    rows, notes = f'1,2,{nail}\n,,\n3,4.5,"x\n,,\n5,6,y"\nA remark\nNA,NA,\n"", ,\u00a0\n', []
    frame = read_text(("a,b,c\n" + rows * 9).encode(), "t", Reading(header=True), notes)
    assert frame.fillna({"a": 0, "b": 0, "c": ""}).to_numpy().tolist() == 9 * [
        [1, 2, nail],
        [3, 4.5, "x\n,,\n5,6,y"],
        [0, 0, ""],
    ]
    assert notes == ["Lines skipped for having a single cell: 9."]


@pytest.mark.parametrize("n_below", [5, 50_000])
@pytest.mark.parametrize("row", ['"1,2,x', '1,"2,x', '1,2,"x'])
def test_a_quote_that_is_never_closed_is_named(row, n_below, tmp_path):
    (tmp_path / "table.csv").write_text("a,b,c\n" + "1,2,x\n" * 3000 + row + "\n1,2,x" * n_below)
    with pytest.raises(InputError, match=r"Line 3,002 .* never closed"):
        read(tmp_path / "table.csv")


def test_zstandard_is_unpacked(tmp_path):
    (tmp_path / "table.csv.zst").write_bytes(zstd.compress(TEXT.encode()))
    assert TableSource(tmp_path / "table.csv.zst", Reading()).header.names == tuple(CLEAN)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "row", ["", "NA,2.5,", "1.5,NA,NA", "2.0,3,007", "Source: a survey", ",,", "1" * 20 + ",1,x"]
)
def test_a_long_file_reads_alike_at_once_and_in_blocks(row, tmp_path):
    (tmp_path / "table.csv").write_text(LONG + row)
    at_once, in_blocks = (TableSource(tmp_path / "table.csv", Reading.of(Workers(n))) for n in (None, 1))
    pd.testing.assert_frame_equal(at_once.header.data, in_blocks.header.data, check_dtype=row != "2.0,3,007")
    assert at_once.notes == in_blocks.notes
