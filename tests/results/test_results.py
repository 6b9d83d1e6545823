import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import varimp
from tests.support import plain_table
from varimp import Importance, InputError

SAVED = Path(__file__).parents[1] / "saved"
NAMES = ("=1+1", "[bold]x[/bold]\x1b[2J", "$a$ 年齢", 7, ("pair", 1))


@pytest.fixture(scope="module")
def analysis():
    X, y = plain_table(n_classes=3)
    return varimp.analyze(X.assign(row=range(len(X)), y=np.array(list("uvw"))[y]), "y", max_trees=40)


@pytest.fixture
def odd():
    return Importance.of("gain", NAMES, np.array([1.0, 4, 2, 0, -1]))


def test_results_survive_json_and_pickle(analysis, odd, tmp_path):
    for result in (analysis, analysis.comparison, analysis.importances["permutation"], odd):
        result.save(tmp_path / "result.json")
        for copy in (varimp.load(tmp_path / "result.json"), pickle.loads(pickle.dumps(result))):
            assert copy == result
            assert repr(copy) == repr(result)
            pd.testing.assert_frame_equal(copy.to_frame(), result.to_frame())


@pytest.mark.parametrize("name", sorted(path.name for path in SAVED.iterdir()))
def test_saved_files_open_whole(name, tmp_path):
    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items())
        return (
            len(new) == len(old) and all(map(holds, new, old, strict=False))
            if isinstance(old, list)
            else new == old
        )

    result = varimp.load(SAVED / name)
    for ending in ("json", "html", "md", "csv"):
        result.save(tmp_path / f"again.{ending}")
    assert result.plot().has_data()
    old, new = (json.loads(path.read_text())["result"] for path in (SAVED / name, tmp_path / "again.json"))
    assert holds(new, old)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "truncated"),
        (lambda text: text.replace('"varimp_format": 2', '"varimp_format": 99'), "newer varimp"),
        (lambda text: text.replace('"values": [', '"values": [1,'), "one entry per name"),
        (lambda text: text.replace('"values": [', '"values": ["x",'), "could not convert"),
        (lambda text: "{}", "varimp_format"),
    ],
)
def test_a_damaged_file_is_refused(odd, tmp_path, damage, message):
    path = tmp_path / "result.json"
    odd.save(path)
    path.write_text(damage(path.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        varimp.load(path)


def test_results_are_immutable(analysis, odd):
    with pytest.raises(ValueError, match="read-only"):
        odd.values[0] = 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        odd.method = "other"
    with pytest.raises(TypeError):
        analysis.importances["other"] = odd


def test_a_key_is_a_name_and_never_a_position(odd):
    assert odd[7] == 0
    with pytest.raises(KeyError, match="no feature 0"):
        odd[0]


def test_names_stay_text(odd, tmp_path):
    assert "[bold]x[/bold]\\x1b[2J" in repr(odd)
    odd.save(tmp_path / "result.csv")
    assert "'=1+1" in pd.read_csv(tmp_path / "result.csv")["feature"].tolist()
    label = odd.plot().get_yticklabels()[1]
    assert (label.get_text(), label.get_parse_math()) == ("$a$ 年齢", False)


def test_a_failed_write_leaves_the_earlier_file(odd, tmp_path):
    """A cap on file size fails a write partway, as a full disk does."""
    resource = pytest.importorskip("resource")
    (tmp_path / "result.csv").write_text("earlier")
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, hard))
    try:
        with pytest.raises(InputError, match="Can't write"):
            odd.save(tmp_path / "result.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
