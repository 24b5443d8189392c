"""From R² to r²: fit the offset, then the gain. Also the constant model, and the asymmetry."""

from pathlib import Path

import numpy as np

import streamr2 as sr

log = Path(__file__).parent / "data" / "water_flow.csv"
flow, forecast = np.loadtxt(log, delimiter=",", skiprows=1, usecols=(1, 3), unpack=True)


def show(title, y_true, y_pred):
    acc = sr.score(y_true, y_pred)
    print(f"{title:<34} R² {acc.r2:7.4f}   r² {acc.pearson_r2:.4f}")
    return acc


acc = show("the linear model's forecasts", flow, forecast)
why = acc.diagnose()
show("after the best offset", flow, forecast - acc.bias)  # R² is now the explained variance
show("after the best gain and offset", flow, why.gain * forecast + why.offset)  # R² is now r²

print("\nA constant has an R² but no r², and only the mean reaches 0:")
show("always the mean", flow, np.full_like(flow, acc.mean_true))
show("always 90", flow, np.full_like(flow, 90))

print("\nR² depends on which column is the truth; r² does not:")
show("columns swapped", forecast, flow)

print(f"\n{why}")
