import numpy as np
import pandas as pd
import pytest

from tests.io.test_reading import CLEAN, TEXT, assert_clean, read
from varimp import InputError

PLAIN = pd.DataFrame({"size": np.arange(12) * 11.25, "kind": ["ab", "cdefg"] * 6, "n": range(12)})
SPACIOUS = PLAIN.assign(kind=["New York", "Rome"] * 6, size=PLAIN["size"].mask(PLAIN["n"] == 3))


@pytest.mark.parametrize("separator", [None, " ", "space"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (PLAIN.to_string(index=False), PLAIN),
        (PLAIN.to_csv(index=False, sep=" "), PLAIN),
        ("Measurements\n\n" + PLAIN.to_string(index=False), PLAIN),
        (PLAIN.to_string(index=False).replace("\n", "\n------ ----- --\n", 1), PLAIN),
        (PLAIN.to_string(index=False, decimal=","), PLAIN),
        (PLAIN.to_string(), PLAIN.reset_index(names="column_1")),
        (SPACIOUS.to_string(index=False, na_rep=""), SPACIOUS),
        (SPACIOUS.to_csv(index=False, sep=" ", na_rep="NA"), SPACIOUS),
        (SPACIOUS.to_csv(index=False, sep=" "), SPACIOUS),
    ],
    ids=["aligned", "single", "title", "rule", "commas", "row names", "by place", "quoted", "empty cell"],
)
def test_columns_set_apart_by_spaces(text, expected, separator, tmp_path):
    (tmp_path / "table.txt").write_text(text)
    pd.testing.assert_frame_equal(read(tmp_path / "table.txt", separator=separator), expected)


def test_titles_with_spaces_are_told_by_their_places(tmp_path):
    (tmp_path / "table.txt").write_text(
        "home town  unit price\nSan Jose          1.5\nLos Gatos        12.5\n"
    )
    expected = {"home town": ["San Jose", "Los Gatos"], "unit price": [1.5, 12.5]}
    assert read(tmp_path / "table.txt").to_dict("list") == expected


def test_a_row_of_na_is_kept_and_an_empty_one_is_not(tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1.5,2.5\nNA,NA\n,\n0.5,1\n")
    assert len(read(tmp_path / "table.csv")) == 3


def test_padding_under_a_title_is_not_alignment(tmp_path):
    (tmp_path / "table.csv").write_text("Title\na,b,c\n1,2,  \n3,4,5\n")
    assert read(tmp_path / "table.csv").columns.tolist() == ["a", "b", "c"]


def test_a_short_row_among_spaces_is_named(tmp_path):
    (tmp_path / "table.txt").write_text("a b c\n10 2 3\n4 500 6\n7 8\n1000 2 3\n")
    with pytest.raises(InputError, match=r"Line 4 .* has 2 cells"):
        read(tmp_path / "table.txt")


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("ID,Happy?,Age,Pets,\n,Response,Open-Ended Response,Cat,Dog", ["Pets: Cat", "Pets: Dog"]),
        ("ID,Happy?,Age,Cat,Dog\n,Response,,,", ["Cat", "Dog"]),
        (
            "ID,Happy?,Age,Cat,Dog\nID,Are you?,How old?,A cat?,A dog?\n"
            + ",".join(['"{""ImportId"":""QID1""}"'] * 5),
            ["Cat", "Dog"],
        ),
    ],
)
def test_a_surveys_further_header_rows_are_no_data(header, names, tmp_path):
    (tmp_path / "survey.csv").write_text(header + "\n" + "1,Yes,30,Cat,\n2,No,41,,Dog\n" * 10)
    frame = read(tmp_path / "survey.csv")
    assert frame.columns.tolist() == ["ID", "Happy?", "Age", *names]
    assert (frame["Happy?"].tolist(), frame["Age"].tolist()) == (["Yes", "No"] * 10, [30, 41] * 10)


def test_response_may_be_a_class_or_a_name(tmp_path):
    (tmp_path / "table.csv").write_text("arm,result\n" + "a,Response\nb,None\n" * 10)
    assert len(read(tmp_path / "table.csv")) == 20
    (tmp_path / "table.csv").write_text("Trial,one,,\nage,dose,arm,Response\n" + "1,2,a,yes\n" * 20)
    assert read(tmp_path / "table.csv").columns.tolist() == ["age", "dose", "arm", "Response"]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "cp437", "mac_roman", "utf-16-le"])
def test_encodings_have_pythons_names(encoding, tmp_path):
    (tmp_path / "table.csv").write_bytes("café,n\nZürich,1\nKöln,2\n".encode(encoding))
    assert read(tmp_path / "table.csv", encoding=encoding)["café"].tolist() == ["Zürich", "Köln"]


def test_a_wrong_encoding_gets_the_line_and_the_byte(tmp_path):
    (tmp_path / "table.csv").write_bytes("a,b\r1,2\rÁ,3\r".encode())
    with pytest.raises(InputError, match=r"line 3 has the byte 0x81.*encoding='utf-8'"):
        read(tmp_path / "table.csv", encoding="windows-1252")
    with pytest.raises(InputError, match="There is no encoding 'base64'"):
        read(tmp_path / "table.csv", encoding="base64")


def test_a_long_file_reads_as_its_start_does(tmp_path):
    (tmp_path / "table.csv").write_text(TEXT + TEXT.partition("\n")[2] * 99 + ",,,,,\nTotal,1,,,,\n", "utf-8")
    frame = read(tmp_path / "table.csv")
    assert len(frame) == 100 * len(CLEAN)
    assert_clean(frame.tail(len(CLEAN)).reset_index(drop=True))
