"""Functions that take NumPy arrays, and turn to pandas for a step or two."""

import numpy as np
import pandas as pd

from support.corpus import case


@case(lambda d: [d.prices()])
def distance_from_the_rolling_mean(prices):
    gap = prices - pd.Series(prices).rolling(20).mean()
    return gap.mean(), gap.std(), gap.abs().max()


@case(lambda d: [d.positive(), d.labels(4)])
def share_by_group(values, keys):
    frame = pd.DataFrame({"key": keys, "value": np.log1p(values)})
    shares = frame.groupby("key")["value"].sum() / np.log1p(values).sum()
    return shares.to_dict()


@case(lambda d: [d.table()])
def summary_table(X):
    columns = {"mean": X.mean(axis=0), "std": X.std(axis=0), "max": X.max(axis=0)}
    return pd.DataFrame(columns).sort_values("mean").head(3).round(3).to_csv()
