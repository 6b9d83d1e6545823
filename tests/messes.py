"""Tables with known causes and any mix of the usual kinds of mess."""

import numpy as np
import pandas as pd

import varimp

MESSES = ("copies", "subjects", "drift", "sorted", "skew", "wild values", "many levels", "blanks")
CAUSES = ["first", "second"]


def messy_table(n_rows, messes, classes, strength, rng):
    """Every column but the causes and `day` is noise. Skew and wild values make a class rare."""
    n_own = n_rows // 2 if "copies" in messes else n_rows
    table = pd.DataFrame(rng.normal(size=(n_own, 4)), columns=[*CAUSES, "noise", "more noise"])
    table["region"] = rng.choice(list("abcdef"), n_own)
    score = strength * table[CAUSES].sum(axis=1) + rng.normal(size=n_own)
    if "subjects" in messes:
        subject = rng.integers(n_own // 4, size=n_own)
        table["height"], table["weight"], effect = rng.normal(size=(3, n_own))[:, subject]
        score += effect
    if "drift" in messes:
        table["walk"], table["other walk"], level = rng.normal(size=(3, n_own)).cumsum(axis=1)
        table["day"] = pd.date_range("2000", periods=n_own, freq="h")
        score += level / level.std()
    if "many levels" in messes:
        table["code"] = np.char.add("k", rng.integers(n_own // 6, size=n_own).astype(str))
    if "blanks" in messes:
        table[["first", "noise"]] = table[["first", "noise"]].mask(rng.random((n_own, 2)) < 0.1)
    if classes:
        table["y"] = score > score.quantile(
            max(1 - 150 / n_own, 0.7) if {"skew", "wild values"} & {*messes} else 0.5
        )
    else:
        table["y"] = np.exp(1.5 * score) if "skew" in messes else score
        if "wild values" in messes:
            table.loc[rng.choice(n_own, n_own // 100 + 1), "y"] = -1000 * table["y"].abs().max()
    table = pd.concat([table] * (n_rows // n_own)).sample(frac=1, random_state=rng)
    return (table.sort_values(["region", "y"]) if "sorted" in messes else table).reset_index(drop=True)


def errors(n_rows, messes, seed):
    """How many noise columns get a verdict, of how many; and how many of the causes get none."""
    rng = np.random.default_rng([seed, n_rows])
    strength = (2, 1.5)[seed // 2 % 2] if n_rows < 1000 else (1, 0.6)[seed // 2 % 2]
    table = messy_table(n_rows, messes, seed % 2, strength, rng)
    verdicts = varimp.analyze(table, "y", n_jobs=1, progress=False, random_state=seed).verdicts
    found = {name for name, verdict in verdicts.items() if verdict not in ("no evidence", "set aside")}
    noise = set(table) - {*CAUSES, "day", "y"}
    return len(found & noise), len(noise), len({*CAUSES} - found)
