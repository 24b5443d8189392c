"""Two processes evaluate one model, and gather their accumulators.

A distributed sampler pads the data so that all ranks get as many rows. Weight 0 masks the padding,
which would otherwise count twice.
"""

import os
import sys
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import streamr2 as sr

RANKS, ROWS = 2, 1001


def evaluate(rank, meeting_place):
    dist.init_process_group("gloo", meeting_place, rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    x, model = torch.randn(ROWS, 3), torch.nn.Linear(3, 1)
    y = model(x).detach() + 0.3 * torch.randn(ROWS, 1)

    data, acc, seen = TensorDataset(x, y), sr.Accumulator(), 0
    for inputs, targets in DataLoader(data, 64, sampler=DistributedSampler(data, shuffle=False)):
        places = rank + RANKS * torch.arange(seen, seen + len(targets))
        acc.update_many(targets, model(inputs), weight=places < ROWS)
        seen += len(targets)

    parts = [None] * RANKS
    dist.all_gather_object(parts, acc)
    if rank == 0:
        print("gathered   ", sr.merge(parts))
        print("one process", sr.score(y, model(x)))
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(evaluate, (Path(folder, "meet").as_uri(),), RANKS)
