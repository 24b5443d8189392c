"""Rebuilds water_flow.csv: three river models forecast each hour's flow, then learn it."""

import csv
from pathlib import Path

from river import datasets, linear_model, optim, preprocessing, time_series, tree

LAGS = 3
WARM_UP = 24  # hours learned before the log starts

smoothing = time_series.HoltWinters(alpha=0.3)
regressors = {
    "linear": preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(0.005)),
    "tree": tree.HoeffdingTreeRegressor(),
}

with Path(__file__).with_name("water_flow.csv").open("w", newline="") as file:
    log = csv.writer(file, lineterminator="\n")
    log.writerow(["time", "flow", "smoothing", *regressors])
    history = []
    for x, flow in datasets.WaterFlow():
        lags = dict(enumerate(history[-LAGS:]))
        if len(history) >= WARM_UP:
            forecasts = [
                smoothing.forecast(1)[0],
                *(m.predict_one(lags) for m in regressors.values()),
            ]
            log.writerow([x["Time"].isoformat(), flow, *(round(f, 2) for f in forecasts)])
        smoothing.learn_one(flow)
        if len(lags) == LAGS:
            for model in regressors.values():
                model.learn_one(lags, flow)
        history.append(flow)
