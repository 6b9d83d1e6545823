"""Reading a large CSV beside pandas, and writing a wide report."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import varimp
from benchmarks.timing import header, row, timed
from tests.tables import benchmark_table
from varimp.io.settings import Reading
from varimp.io.sources import TableSource


def reading(label, frame, path):
    frame.to_csv(path, index=False)
    seconds = timed(lambda: pd.read_csv(path), budget=5)[0]
    ours, table = timed(lambda: TableSource(path, Reading()).header, budget=5)
    pd.testing.assert_frame_equal(table.data.iloc[:5000], frame.iloc[:5000], check_dtype=False)
    row(label, f"{seconds:.3f} s", f"{ours:.3f} s", f"{ours / seconds:.2f}")


def main(folder):
    numbers = pd.DataFrame(benchmark_table(1_000_000, 20)[0]).add_prefix("x")
    words = np.array(["north", "east", "south", "west", "central"])
    mixed = numbers.round(3).assign(
        **{name: words[numbers[name].astype(int) % 5] for name in numbers.columns[15:]}
    )
    rng = np.random.default_rng(0)
    dated = mixed.assign(
        x0=pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(3000, size=len(mixed)), unit="D"),
        x1=rng.integers(50_000, size=len(mixed)),
    )
    tables = {
        "Numbers in full precision": numbers,
        "Whole numbers": pd.DataFrame(rng.integers(1000, size=numbers.shape)).add_prefix("x"),
        "Short numbers and 5 text columns": mixed,
        "The same with a date and a count": dated,
        "Its first 1,000 rows": dated[:1000],
        "Short numbers, 2,000 x 5,000": pd.DataFrame(rng.normal(size=(2000, 5000)).round(4)).add_prefix("x"),
    }
    header("1,000,000 x 20 unless stated", "pandas", "varimp", "Ratio")
    for label, frame in tables.items():
        reading(label, frame, folder / "table.csv")

    X, y = benchmark_table(500, 500)
    result = varimp.analyze(pd.DataFrame(X).assign(y=y), "y", max_trees=20, progress=False)
    seconds = timed(lambda: result.save(folder / "report.html"))[0]
    print(f"\nA 500-column report: {seconds:.2f} s, {(folder / 'report.html').stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
