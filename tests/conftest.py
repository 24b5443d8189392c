import os
from importlib import import_module

import pytest
from hypothesis import HealthCheck, settings

from streamr2.accumulators import batch

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=batch.kernel_variants(), ids=lambda name: name.rpartition(".")[2])
def each_kernel(request, monkeypatch):
    """Runs the test once on each build of the block sums that this CPU can run."""
    monkeypatch.setattr(batch, "blocks", import_module(request.param))
