"""Two service processes and a label job share one monitor: python fleet.py [postgresql://...]

Without a URL it uses a file, which serves as well on one host.
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

import numpy as np

import streamr2 as sr

ORDERS = 1000
rng = np.random.default_rng(0)
CITIES, PREDICTED = rng.choice(["oslo", "rome"], ORDERS), rng.uniform(15, 60, ORDERS)
TAKEN = PREDICTED + rng.normal(0, 4, ORDERS)


def service(address, orders):
    with sr.Buffer(address) as log:
        for order in orders:
            log.predict(order, PREDICTED[order], model="eta", segment={"city": CITIES[order]})


def label_job(address):
    with sr.Monitor(address) as monitor:
        monitor.label_many([str(order) for order in range(ORDERS)], TAKEN)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        address = sys.argv[1] if len(sys.argv) > 1 else Path(folder, "eta.db")
        hosts = [
            multiprocessing.Process(target=service, args=(address, range(550))),
            # The first fifty of these are retries, which the other replica has served too.
            multiprocessing.Process(target=service, args=(address, range(500, ORDERS))),
            multiprocessing.Process(target=label_job, args=(address,)),
        ]
        for host in hosts:
            host.start()
        for host in hosts:
            host.join()
        with sr.Monitor(address) as monitor:
            print("the fleet:", monitor.timeline("eta").total())
            print("one batch:", sr.score(TAKEN, PREDICTED))
