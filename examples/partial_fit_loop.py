"""The mean of per-batch R² is not R²: each batch is judged against its own mean."""

import numpy as np
from sklearn.linear_model import SGDRegressor
from sklearn.metrics import r2_score

import streamr2 as sr

rng = np.random.default_rng(0)
model, stream = SGDRegressor(random_state=0), sr.Accumulator()
per_batch, actual, predicted = [], [], []

for step in range(300):
    # As in most streams, neighbouring rows are alike.
    x = np.sin(step / 10) + rng.normal(0, 0.1, (32, 1))
    y = 5 * x[:, 0] + rng.normal(0, 1, 32)
    if step >= 20:
        p = model.predict(x)
        stream.update_many(y, p)
        per_batch.append(r2_score(y, p))
        actual.extend(y)
        predicted.extend(p)
    model.partial_fit(x, y)

print(f"mean of the batches' R²      {np.mean(per_batch):.4f}")
print(f"R² of the stream             {stream.r2:.4f}")
print(f"R² from keeping every row    {r2_score(actual, predicted):.4f}")
