from datetime import time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.io.test_reading import read
from varimp import InputError
from varimp.analysis.dataset import load_dataset
from varimp.evaluation.problem import Options
from varimp.io.settings import Reading
from varimp.io.sources import TableSource

NUMBERS = [f"{number}.5" for number in range(60, 100)]


@pytest.fixture
def column(tmp_path):
    def read_column(cells, **settings):
        pd.DataFrame({"x": cells, "n": range(len(cells))}).to_csv(tmp_path / "table.csv", index=False)
        return read(tmp_path / "table.csv", header=True, **settings)["x"]

    return read_column


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$56.7M", "$1.2B", "$900K", "$12", "-$3m"], [56.7e6, 1.2e9, 9e5, 12, -3e6]),
        (["1.5k", "12k", "830"], [1500, 12_000, 830]),
        (["2694.7 kg", "12kg", "3", "NA"], [2694.7, 12, 3, np.nan]),
        (["1.5 m", "2m"], [1.5, 2]),
        (["12 mm", "8 mm"], [12, 8]),
        (["80 m²", "1,200 m²"], [80, 1200]),
        (["1 year", "2 years"], [1, 2]),
        (["₹1,20,000", "₹12,34,56,789.50", "₹2 Cr"], [120_000, 123_456_789.5, 2e7]),
        (["R$ 12", "R$ 1.234,50"], [12, 1234.5]),
        (["12,50 EUR", "3 EUR"], [12.5, 3]),
        (["45.10-", "3.00", "($2.50)", "\u22124", "$-1"], [-45.1, 3, -2.5, -4, -1]),
        (["\uff13\uff0e\uff15", "2"], [3.5, 2]),
        (["5%", "0", "1", "2"], [5, 0, 1, 2]),
        (["26:03:00", "0:00:01.5", "59:30", "-0:01:00"], [93_780, 1.5, 3570, -60]),
        (["1 day, 2:03:00", "0 days 00:00:05"], [93_780, 5]),
    ],
)
def test_amounts_are_numbers_in_files_and_frames(cells, expected, column):
    np.testing.assert_allclose(column(cells), expected)
    np.testing.assert_allclose(read(pd.DataFrame({"x": cells}))["x"], expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["3B", "4B", "5B"],
        ["3G", "4G", "5G"],
        ["1", "2", "3", "4 plus"],
        ["<1", "1", "2", "10+"],
        ["1 low", "2 medium", "3 high"],
        [f"{hour} {half}" for hour in range(1, 13) for half in ("am", "pm")],
        ["16:9", "16:10"],
        [f"{row}{seat}" for row in range(1, 30) for seat in "ABCK"],
        [*map(str, range(100, 200)), "V57", "V58", "E885", "E888"],
    ],
)
def test_labels_with_digits_stay_labels(cells, column):
    assert column(cells).tolist() == cells


@pytest.mark.parametrize("settings", [{}, {"missing": "lost"}])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", str(2**53 + 1)], [1, 2**53 + 1]),
        (["1", str(2**63 + 1)], [1, 2.0**63]),
        (["-1", str(2**64 + 1)], [-1, 2.0**64]),
        (["007", "1.5"], [7, 1.5]),
        ([*map(str, range(3000)), "007", "1.5"], [*range(3000), 7, 1.5]),
        (["1.5", "inf", "-Infinity", "nan"], [1.5, np.inf, -np.inf]),
        (["1"] * 3000 + ["True"], ["1"] * 3000 + ["True"]),
        (["2020-01-01 05"], [pd.Timestamp("2020-01-01 05:00")]),
        (["2020-01-01 05", "NA"], [pd.Timestamp("2020-01-01 05:00")]),
    ],
)
def test_edge_cases_in_files_and_frames(cells, expected, settings, column):
    assert column(cells, **settings).dropna().tolist() == expected
    assert read(pd.DataFrame({"x": cells}), **settings)["x"].dropna().tolist() == expected


@pytest.mark.parametrize("form", ["{!r}", "{:.25e}", "{:.30f}"])
def test_floats_have_the_bits_that_python_gives(form, column):
    rng = np.random.default_rng(0)
    cells = list(map(form.format, (rng.normal(size=3000) * 10.0 ** rng.integers(-320, 300, 3000)).tolist()))
    assert column(cells).tolist() == list(map(float, cells))


def test_durations_in_a_workbook_are_seconds(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ("took", "at"),
        (timedelta(hours=26, minutes=3), time(8, 30)),
        (timedelta(seconds=5), time(9)),
    ]:
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    assert read(tmp_path / "table.xlsx").to_dict("list") == {"took": [93_780, 5], "at": [30_600, 32_400]}


@pytest.mark.parametrize(
    "strays", [["<50"], ["<50", "<10", "> 900", "<0.5", "≥1000"], ["refused", "lost", "see note", "tbd"]]
)
def test_strays_among_numbers_are_named_with_the_options(strays, column):
    with pytest.raises(InputError) as refusal:
        column(strays + NUMBERS)
    assert f"missing={strays!r}" in str(refusal.value)
    assert "categorical='x'" in str(refusal.value)
    assert column(strays + NUMBERS, missing=strays).dropna().tolist() == list(map(float, NUMBERS))
    assert column(strays + NUMBERS, categorical="x").tolist() == strays + NUMBERS


@pytest.mark.parametrize("forms", [("{} kg", "{} lb"), ("${}", "€{}")])
def test_mixed_units_are_refused(forms, column):
    with pytest.raises(InputError, match="mixes units"):
        column([forms[place % 2].format(cell) for place, cell in enumerate(NUMBERS)])


def test_what_lies_below_the_sampled_rows_counts(column):
    assert column(["1.5"] * 3000 + ["#N/A", " ", "$2"]).fillna(0).tolist()[-4:] == [1.5, 0, 0, 2]
    assert column(["120"] * 3000 + ["007"]).tolist()[-2:] == ["120", "007"]
    with pytest.raises(InputError, match="'lost'"):
        column(NUMBERS * 80 + ["lost"])


@pytest.mark.parametrize(
    ("classes", "settings", "is_missing"),
    [
        (["yes", "no"], {}, True),
        (["YES", "NO"], {}, True),
        (["Y", "N"], {}, True),
        (["TRUE", "FALSE"], {}, True),
        (["low", "middle", "high"], {}, True),
        (["EU", "AS"], {}, False),
        (["Europe", "Asia"], {}, False),
        (["yes"], {}, False),
        (["yes", "no"], {"categorical": ("y",)}, False),
    ],
)
def test_na_in_a_target_is_missing_unless_it_fits_the_classes(classes, settings, is_missing, tmp_path):
    y = [*classes, "NA"] * 10
    pd.DataFrame({"x": range(len(y)), "y": y}).to_csv(tmp_path / "table.csv", index=False)
    assert (
        TableSource(tmp_path / "table.csv", Reading(**settings)).target("y").isna().sum() == 10 * is_missing
    )


def test_rows_whose_target_is_na_are_left_out_and_counted(tmp_path):
    rows = (f"{place / 7},{y}\n" for place, y in enumerate(['"yes"', '"no"', "NA"] * 20))
    (tmp_path / "r.csv").write_text('"x","y"\n' + "".join(rows))
    dataset = load_dataset(tmp_path / "r.csv", "y", "forest", Options(time=False))
    assert (dataset.n_rows_without_target, list(dataset.target.task.classes)) == (20, ["no", "yes"])
