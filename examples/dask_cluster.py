"""Scores a Dask dataframe by group, on a local cluster."""

import dask.datasets
import pandas as pd
from distributed import Client

import streamr2 as sr

if __name__ == "__main__":
    with Client(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        log = dask.datasets.timeseries(end="2000-01-05", seed=0)
        log = log.assign(actual=log.x, predicted=log.x + log.y / 2)
        people = sr.score_table(log, y_true="actual", y_pred="predicted", by="name")
    print(pd.DataFrame(people.to_columns())[["key", "n", "r2", "rmse"]].head())
    print(people.total())
