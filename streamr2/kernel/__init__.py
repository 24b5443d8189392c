"""The state, its merge, the block sums and the metric formulas, all compiled by Cython."""

from importlib.util import find_spec
from pathlib import Path

_spec = find_spec(f"{__name__}.state")
if _spec is None or str(_spec.origin).endswith(".py"):
    _root = Path(__file__).parents[2]
    raise ImportError(
        f"streamr2's kernel is not built in {_root}. Build it in place with "
        "`python -m pip install -e .` in that folder (it needs a C compiler), "
        "or start Python from another folder to use an installed copy."
    )
