"""A generated table for the demo."""

import numpy as np
import pandas as pd

TARGET = "left"
STORY = """\
Generated customers. Leaving depends on contract, months, support_calls and monthly_fee.
total_paid only echoes months and the fee; age, region and postcode play no part.
"""


def customers(n_rows: int = 2000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    contract = rng.choice(["monthly", "yearly", "two years"], n_rows, p=[0.5, 0.3, 0.2])
    months = rng.integers(1, 73, n_rows)
    fee = rng.uniform(20, 110, n_rows).round(2)
    calls = rng.poisson(1.2, n_rows)
    log_odds = -2.4 + 2.2 * (contract == "monthly") - 0.045 * months + 0.8 * calls + 0.02 * fee
    return pd.DataFrame(
        {
            "customer_id": np.arange(n_rows) + 10_001,
            "contract": contract,
            "months": months,
            "monthly_fee": fee,
            "total_paid": (months * fee).round(2),
            "support_calls": calls,
            "age": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(18, 85, n_rows)),
            "region": rng.choice(["north", "east", "south", "west"], n_rows),
            "postcode": rng.choice([f"P{number:02}" for number in range(80)], n_rows),
            TARGET: np.where(rng.logistic(size=n_rows) < log_odds, "yes", "no"),
        }
    )
