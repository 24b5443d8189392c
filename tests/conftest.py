import os
import signal
from importlib import import_module

import pytest
from hypothesis import HealthCheck, settings

from streamr2.kernel import builds

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell's background job ignores the interrupt, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=builds.kernel_variants(), ids=lambda name: name.rpartition(".")[2])
def each_kernel(request, monkeypatch):
    """Runs the test once on each build of the block sums that this CPU can run."""
    monkeypatch.setattr(builds, "blocks", import_module(request.param))


@pytest.fixture
def cli(tmp_path, monkeypatch):
    from command import Command  # here, so that the laws run without the cli extra

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    return Command(tmp_path)
