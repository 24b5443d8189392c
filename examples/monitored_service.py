"""A delivery-time model in production: labels come late, and an incident begins."""

import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

import streamr2 as sr

MINUTE, DAY = 60, 86_400
rng, present = np.random.default_rng(0), time.time()
incident = present - 150 * MINUTE  # from then on, deliveries in the north take 12 minutes longer
on_the_road = np.empty((0, 3))  # id, minutes taken, time of arrival

with tempfile.TemporaryDirectory() as folder, sr.Monitor(Path(folder, "eta.db")) as monitor:
    for step, now in enumerate(np.arange(present - 8 * DAY, present, 5 * MINUTE).tolist()):
        with mock.patch("time.time", lambda now=now: now):  # eight days pass in a few seconds
            ids, areas = 20 * step + np.arange(20), rng.choice(["north", "south"], 20)
            predicted = rng.uniform(15, 60, 20)
            monitor.predict_many(ids, predicted, model="eta", segment=areas)

            taken = predicted + rng.normal(0, 4, 20) + 12 * (areas == "north") * (now > incident)
            on_the_road = np.vstack(
                [on_the_road, np.column_stack([ids, taken, now + taken * MINUTE])]
            )
            arrived = on_the_road[:, 2] <= now
            monitor.label_many(on_the_road[arrived, 0], on_the_road[arrived, 1])
            on_the_road = on_the_road[~arrived]

    for (_, area), health in monitor.report().health.items():
        print(f"{area or 'overall'}: {health}")
