"""Usage: python -m benchmarks.peers [method ...] [table ...]. It prints a grid for each method."""

import sys
import warnings

from threadpoolctl import threadpool_limits

from benchmarks.peers.inputs import INPUTS
from benchmarks.peers.races import METHODS
from benchmarks.timing import compile_kernels, header, row


def cell(race):
    if not race:
        return ""
    ratio = race.peer_seconds / race.seconds
    shown = f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.1f}x" if ratio >= 0.1 else f"{ratio:.2g}x"
    return f"{shown if ratio >= 2 else f'**{shown}**'} {race.peer}, {float(f'{race.seconds:.2g}'):g} s"


def main(wanted):
    compile_kernels()
    tables = [name for name in INPUTS if name in wanted] or list(INPUTS)
    for method in [one for one in METHODS if one.__name__ in wanted] or METHODS:
        grid = {}
        for name in tables:
            for model, race in method(name):
                grid.setdefault(model, {})[name] = race
        shown = [name for name in tables if any(name in races for races in grid.values())]
        header(f"`{method.__name__}`", *shown)
        for model, races in grid.items():
            row(model, *(cell(races.get(name)) for name in shown))
        print(flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main(sys.argv[1:])
