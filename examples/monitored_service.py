"""A delivery-time model in production, with one past incident and one that is going on.

It plays eight days into a monitor, and leaves it behind. To see its web page:

    python examples/monitored_service.py
    streamr2 serve demo.db --show-rows
"""

import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np

import streamr2 as sr

MINUTE, HOUR, DAY = 60, 3600, 86_400
CITIES = {"oslo": 0.4, "rome": 0.3, "lima": 0.2, "kyiv": 0.1}

path = Path(sys.argv[1] if len(sys.argv) > 1 else "demo.db")
if path.exists():
    sys.exit(f"{path} already exists; delete it, or give another name")
rng, present = np.random.default_rng(0), time.time()
bad_deployment = present - 3 * DAY  # for nine hours, predictions are a third too high
roadworks = present - 14 * HOUR  # from then on, deliveries in Rome take 12 minutes longer
on_the_road, orders = np.empty((0, 3)), 0  # each has an id, the minutes taken and a time of arrival

with sr.Monitor(path) as monitor:
    for now in np.arange(present - 8 * DAY, present, 15 * MINUTE).tolist():
        with mock.patch("time.time", lambda now=now: now):  # eight days pass in a few seconds
            rush = -np.cos(2 * np.pi * (now - 3 * HOUR) / DAY)
            count = rng.poisson(50 + 25 * rush)
            ids, orders = orders + np.arange(count), orders + count
            cities = rng.choice(list(CITIES), count, p=list(CITIES.values()))
            expected = rng.uniform(15, 50, count) + 4 * rush
            predicted = expected * (1.33 if 0 < now - bad_deployment < 9 * HOUR else 1)
            monitor.predict_many(ids, predicted, model="eta", segment={"city": cities})

            taken = expected + rng.normal(0, 4, count) + 12 * (cities == "rome") * (now > roadworks)
            trips = np.column_stack([ids, taken, now + taken * MINUTE])
            on_the_road = np.vstack([on_the_road, trips])
            arrived = on_the_road[:, 2] <= now
            monitor.label_many(on_the_road[arrived, 0], on_the_road[arrived, 1])
            on_the_road = on_the_road[~arrived]

    print(monitor.report().health["eta", None])
    for incident in monitor.incidents("eta"):
        until = f"{incident.end:%a %H:%M}" if incident.end else "now"
        where = ", ".join(incident.segments) or "all cities"
        print(f"  {incident.status} in {where}, from {incident.start:%a %H:%M} until {until} (UTC)")
print(f"To see it in a browser, run: streamr2 serve {path} --show-rows")
