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
    seconds, expected = timed(lambda: pd.read_csv(path))
    ours, table = timed(lambda: TableSource(path, Reading()).header)
    pd.testing.assert_frame_equal(table.data.iloc[:5000], expected.iloc[:5000], check_dtype=False)
    row(label, f"{seconds:.2f} s", f"{ours:.2f} s", f"{seconds / ours:.1f}x")


def main(folder):
    numbers = pd.DataFrame(benchmark_table(1_000_000, 20)[0]).add_prefix("x")
    words = np.array(["north", "east", "south", "west", "central"])
    mixed = numbers.round(3).assign(
        **{name: words[numbers[name].astype(int) % 5] for name in numbers.columns[15:]}
    )
    header("1,000,000 x 20", "pandas", "varimp", "Speed-up")
    reading("Numbers in full precision", numbers, folder / "table.csv")
    reading("Short numbers and 5 text columns", mixed, folder / "table.csv")

    X, y = benchmark_table(500, 500)
    result = varimp.analyze(pd.DataFrame(X).assign(y=y), "y", max_trees=20, progress=False)
    seconds = timed(lambda: result.save(folder / "report.html"))[0]
    print(f"\nA 500-column report: {seconds:.2f} s, {(folder / 'report.html').stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
