import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import varimp
from varimp.cli import app
from varimp.cli.options import as_flag


def test_a_message_has_flags_in_the_command_and_keywords_in_python(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("x,y\n" + "".join(f"{n}.5,1\n" for n in range(40)) + "<50,1\nlost,1\n")
    message = CliRunner().invoke(app, ["analyze", str(path), "-t", "y", "--jobs", "2"]).stderr
    assert "say --missing '<50' --missing lost. If these are labels, say --categorical x." in message
    with pytest.raises(varimp.InputError, match=r"missing=\['<50', 'lost'\].*categorical='x'"):
        varimp.analyze(path, "y")


@pytest.mark.parametrize(
    ("name", "value", "flag"),
    [
        ("max_rows", None, "--all-rows"),
        ("max_rows", ..., "--max-rows"),
        ("n_jobs", 1, "--jobs 1"),
        ("header", True, "--header"),
        ("time", False, "--no-time"),
        ("sheet", "Q1 sales", "--sheet 'Q1 sales'"),
    ],
)
def test_keywords_as_flags(name, value, flag):
    assert as_flag(name, value) == flag


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no device that is always full")
@pytest.mark.parametrize(
    "words", [["--help"], ["report", Path(__file__).parents[1] / "saved/analysis-1.json"]]
)
def test_a_full_disk_on_standard_output_gets_one_message(words):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "varimp", *words]
        finished = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert finished.stderr == "varimp: Can't write the output: No space left on device.\n"
    assert finished.returncode == 2
