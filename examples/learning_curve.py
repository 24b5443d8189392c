"""The learning curve of an online model: python examples/learning_curve.py [OUT.png]"""

import sys

from matplotlib.figure import Figure
from river import datasets, linear_model, preprocessing

import streamr2 as sr

model = preprocessing.StandardScaler() | linear_model.LinearRegression(intercept_lr=0.1)
actual, predicted = [], []
for features, approval in datasets.TrumpApproval():
    actual.append(approval)
    predicted.append(model.predict_one(features))
    model.learn_one(features, approval)

axes = Figure(figsize=(8, 4), layout="constrained").subplots()
spans = {"all rows": {}, "last 100": {"window": 100}, "half-life 50": {"half_life": 50}}
for name, span in spans.items():
    rmse = sr.curve(actual, predicted, metrics="rmse", **span)["rmse"]
    axes.plot(rmse, label=name)
    print(f"RMSE, {name}: {rmse[-1]:.3f}")
axes.set(
    xlabel="row", ylabel="RMSE", yscale="log", title="The first rows weigh on the total for good"
)
axes.legend()
axes.figure.savefig(sys.argv[1] if sys.argv[1:] else "learning_curve.png")
