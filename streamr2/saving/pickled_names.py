"""Pickle stores a class or function by its module's name, so those names are a saved format."""

import sys
from types import ModuleType

# 0.1.0's pickles name these modules, which have since moved.
MOVED = [
    "accumulators.fit",
    "accumulators.least_squares",
    "accumulators.saving",
    "accumulators.windows",
    "integrations",
    "integrations.arrays",
    "integrations.monitor",
    "integrations.monitor.reading",
    "integrations.monitor.writing",
    "integrations.tables",
    "statistics.health",
]


def public[T](named: T) -> T:
    """Also a class decorator, for one that the package loads late."""
    named.__module__ = "streamr2"
    return named


def pin_names(package: ModuleType) -> None:
    """Have new pickles use the public names, and old ones find theirs among them."""
    for name in vars(package).keys() & package.__all__:
        public(getattr(package, name))
    for module in MOVED:
        sys.modules[f"{package.__name__}.{module}"] = package
