"""Does one more feature help? On real data, junk raises R² but lowers adjusted R².

The data are Efron, Hastie, Johnstone and Tibshirani's 442 diabetes patients, from scikit-learn.
"""

import numpy as np
from sklearn.datasets import load_diabetes

import streamr2 as sr

patients, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
junk = [f"junk {i}" for i in range(200)]
columns = dict(patients) | dict(
    zip(junk, np.random.default_rng(0).normal(size=(200, 442)), strict=True)
)

sums = sr.LeastSquares(["bmi", "s5", "bp", *junk])
sums.update_many(columns, progression)

for features in (["bmi", "s5"], ["bmi", "s5", "bp"], ["bmi", "s5", "bp", "junk 0"]):
    print(sums.fit(features), end="\n\n")

base = sums.fit(["bmi", "s5", "bp"])
fits = [sums.fit(["bmi", "s5", "bp", name]) for name in junk]
print(f"Of {len(junk)} junk features, R² accepts {sum(fit.r2 > base.r2 for fit in fits)},", end=" ")
print(f"adjusted R² {sum(fit.adjusted_r2 > base.adjusted_r2 for fit in fits)}", end=" ")
print(f"and BIC {sum(fit.bic < base.bic for fit in fits)}.")
