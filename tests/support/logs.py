"""A shop's log, with late labels and a fall in one segment."""

import numpy as np
import pandas as pd

DAY = 86_400
NEW_YEAR = int(pd.Timestamp("2019-01-01").timestamp())
SHOPS = ["Market", "Outlet", "Web"]


def shop_log(rows, days, broken=(), seed=0):
    """Recall is 0.9, but always 0.75 in the Outlet. A miss takes four times as long to show as the rest.

    Between the `broken` days, `income` is stuck in the Market, whose recall is then 0.55.
    """
    random = np.random.default_rng(seed)
    made = NEW_YEAR + np.sort(random.integers(0, days * DAY, rows))
    shop, label = random.choice(SHOPS, rows), random.random(rows) < 0.3
    first, last = (*broken, np.inf, np.inf)[:2]
    is_broken = (shop == "Market") & (made >= NEW_YEAR + first * DAY) & (made < NEW_YEAR + last * DAY)
    recall = np.select([is_broken, shop == "Outlet"], [0.55, 0.75], 0.9)
    flagged = random.random(rows) < np.where(label, recall, 0.05)
    delays = random.exponential(np.where(label & ~flagged, 2 * DAY, DAY / 2))
    return pd.DataFrame(
        {
            "id": [f"tx{row}" for row in range(rows)],
            "timestamp": made,
            "score": (0.5 * flagged + 0.49 * random.random(rows)).round(4),
            "shop": shop,
            "income": np.where(is_broken, 0, random.normal(50 + 20 * flagged, 10).round(1)),
            "age": random.integers(18, 80, rows),
            "label": label * 1,
            "label_timestamp": made + delays.astype(int),
        }
    )
