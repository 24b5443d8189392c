import time
from types import SimpleNamespace

import pytest

import streamr2 as sr


@pytest.fixture
def clock(monkeypatch):
    present = SimpleNamespace(now=1_800_000_000.0)
    monkeypatch.setattr(time, "time", lambda: present.now)
    return present


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a ?#%.db"


@pytest.fixture
def monitor(path):
    with sr.Monitor(path) as opened:
        yield opened
