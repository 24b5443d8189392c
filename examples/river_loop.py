"""Predict, score, learn: a river model on hourly water flow, and why its recent R² is low."""

from river import datasets, time_series

from streamr2.river import R2

model = time_series.HoltWinters(alpha=0.3)
overall, last_week = R2(), R2(window=168)

for hour, (_, flow) in enumerate(datasets.WaterFlow()):
    if hour >= 24:
        forecast = model.forecast(1)[0]
        overall.update(flow, forecast)
        last_week.update(flow, forecast)
        if hour % 168 == 0:
            print(f"week {hour // 168}: R² {last_week.get():6.3f}, so far {overall.get():.3f}")
    model.learn_one(flow)

print(f"\nThe last week: {last_week.accumulator.diagnose()}")
