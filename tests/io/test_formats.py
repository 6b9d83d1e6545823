import gzip
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.io.test_reading import CLEAN, assert_clean, read
from tests.support import needs
from varimp import InputError
from varimp.io.settings import Reading
from varimp.io.sources import TableSource

CODED = pd.DataFrame({"vote": [1, 2, 9, 2, np.nan], "age": [31.0, 45, 99, 27, 60]})
LABELS = {"vote": {1: "Für", 2: "Against", 9: "Refused"}, "age": {99: "Refused"}}


def test_feather_keeps_a_named_index_only(tmp_path):
    CLEAN.set_axis(np.arange(len(CLEAN)) ** 2).to_feather(tmp_path / "table.feather")
    assert_clean(read(tmp_path / "table.feather"))
    CLEAN.set_index("paid").to_feather(tmp_path / "table.arrow")
    assert_clean(read(tmp_path / "table.arrow"))


def test_json_lines(tmp_path):
    CLEAN.to_json(tmp_path / "table.jsonl.gz", orient="records", lines=True, date_format="iso")
    assert_clean(read(tmp_path / "table.jsonl.gz"))
    (tmp_path / "table.ndjson").write_text('{"a": 1, "b": {"c": true}}\r\n\r\n{"a": "NA"}\r\n', "utf-8-sig")
    assert read(tmp_path / "table.ndjson").fillna(9).to_dict("list") == {"a": [1, 9], "b.c": [True, 9]}


def test_arff(tmp_path):
    needs("arff")
    (tmp_path / "table.arff").write_text(
        "% A remark\n@RELATION towns\n@attribute 'größe m' numeric\n@attribute town {Köln,'R&D park'}\n"
        "@attribute class {0,1}\n@data\n1.5,Köln,0\n?,'R&D park',1\n2,?,1\n",
        "utf-8",
    )
    frame = read(tmp_path / "table.arff").astype(object).fillna("gap")
    assert frame.to_dict("list") == {
        "größe m": [1.5, "gap", 2],
        "town": ["Köln", "R&D park", "gap"],
        "class": ["0", "1", "1"],
    }


def test_arff_with_text_dates_and_sparse_rows(tmp_path):
    needs("arff")
    attributes = ("a string", 'b DATE "yyyy-MM-dd"', "c real")
    head = "@relation r\r\n" + "".join(f"@attribute {one}\r\n" for one in attributes) + "@data\r\n"
    (tmp_path / "table.arff").write_bytes(
        f"{head}'x, y', 2024-01-02, 1\r\n{{0 z, 1 2024-01-03}}\r\n".encode()
    )
    days = list(pd.date_range("2024-01-02", periods=2))
    assert read(tmp_path / "table.arff").to_dict("list") == {"a": ["x, y", "z"], "b": days, "c": [1, 0]}
    (tmp_path / "table.arff").write_bytes(f"{head}x,1\n".encode())
    with pytest.raises(InputError, match=r"as ARFF: .*line 6"):
        read(tmp_path / "table.arff")


@pytest.mark.parametrize(("ending", "writer"), [("dta", "dta"), ("sav", "sav"), ("xpt", "xport")])
def test_statistical_packages_files(ending, writer, tmp_path):
    write = getattr(needs("pyreadstat"), f"write_{writer}")
    write(CLEAN.assign(paid=CLEAN["paid"].astype(str)), tmp_path / f"table.{ending}")
    frame = read(tmp_path / f"table.{ending}")
    assert_clean(frame.astype({"count": int}))


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_value_labels_replace_codes_but_not_measures(ending, tmp_path):
    path = tmp_path / f"table.{ending}"
    getattr(needs("pyreadstat"), f"write_{ending}")(CODED, path, variable_value_labels=LABELS)
    frame = read(path)
    assert frame["vote"].dropna().tolist() == ["Für", "Against", "Refused", "Against"]
    assert frame["age"].tolist() == CODED["age"].tolist()
    assert "99 = Refused" in TableSource(path, Reading()).notes[0]
    assert read(path, missing="Refused").isna().sum().tolist() == [2, 1]
    assert read(path, missing=9).isna().sum().tolist() == [2, 0]


def test_statas_whole_numbers_with_gaps_and_labels(tmp_path):
    needs("pyreadstat")
    table = pd.DataFrame({"n": pd.array([1, None, 3], "Int32"), "kind": pd.Categorical(["b", None, "a"])})
    table.to_stata(tmp_path / "table.dta", write_index=False)
    frame = read(tmp_path / "table.dta")
    assert (frame["n"].fillna(9).tolist(), frame["kind"].dropna().tolist()) == ([1, 9, 3], ["b", "a"])


def test_sas_labels_come_from_the_catalog_beside_the_file(tmp_path, monkeypatch):
    """Only SAS writes catalogs, so the library's answers are made up."""
    pyreadstat = needs("pyreadstat")
    about = SimpleNamespace(value_labels={}, variable_to_label={"vote": "VOTE"})
    catalog = SimpleNamespace(value_labels={"VOTE": LABELS["vote"]})
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", lambda *_, **__: (CODED, about))
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_: (None, catalog))
    (tmp_path / "poll.sas7bdat").touch()
    assert read(tmp_path / "poll.sas7bdat")["vote"][0] == 1
    (tmp_path / "formats.sas7bcat").touch()
    assert read(tmp_path / "poll.sas7bdat")["vote"][0] == "Für"


@pytest.mark.parametrize(
    ("name", "module", "package"), [("t.sav", "pyreadstat", "pyreadstat"), ("t.arff", "arff", "liac-arff")]
)
def test_a_missing_package_gets_its_install_command(name, module, package, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=f"pip install {package}"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.pkl", pickle.dumps([1]), "doesn't read pickles"),
        ("t.pkl.gz", gzip.compress(pickle.dumps([1])), "doesn't read pickles"),
        ("t.RDS", gzip.compress(b"X\n"), "doesn't read R's"),
        ("t.csv", pickle.dumps([1]), "no other format that varimp reads"),
        ("t.db", b"SQLite format 3\0\xff", "no other format that varimp reads"),
        ("t.dta.gz", gzip.compress(b"x"), "Unpack it first"),
        ("t.feather", b"a,b\n", "as Feather"),
        ("t.jsonl", b'{"a": 1}\n{"a": ', "line 2 isn't one whole object"),
        ("t.json", b'[{"a": 1}]', "a line of its own"),
        ("t.jsonl", b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_isnt_read_is_told_so(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)
