"""Compiles every module that has a stub beside it. The metadata is in pyproject.toml."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PLATFORM = sysconfig.get_platform()
if PLATFORM.startswith("win"):
    EXACT, AVX2 = (
        ["/O2", "/fp:precise", "/D__builtin_prefetch=(void)"],
        ["/arch:AVX2", "/fp:contract"],
    )
else:
    # These follow the user's CFLAGS: fast-math would delete the low half of every sum.
    EXACT = ["-O3", "-g0", "-fno-fast-math", "-fno-math-errno", "-fno-trapping-math"]
    EXACT += ["-ffp-contract=off"]
    AVX2 = ["-mavx2", "-mfma", "-ffp-contract=fast", "-fno-signed-zeros"]

DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "binding": False,  # plain method descriptors are the cheapest to call
    "boundscheck": False,
    "cdivision": True,
    "embedsignature": True,
    "embedsignature.format": "clinic",
    "infer_types": True,
    "initializedcheck": False,
    "wraparound": False,
}


def compiled(source: Path, variant: str = "", flags: list[str] | None = None) -> list[Extension]:
    name = ".".join(source.with_suffix("").parts) + variant
    module = Extension(name, [source.as_posix()], extra_compile_args=EXACT + (flags or []))
    return cythonize([module], build_dir=f"build/c{variant}", compiler_directives=DIRECTIVES)


modules = []
for stub in sorted(Path("streamr2").rglob("*.pyi")):
    modules += compiled(stub.with_suffix(".py"))
if PLATFORM.endswith(("x86_64", "amd64")):
    modules += compiled(Path("streamr2/kernel/blocks.py"), "_avx2", AVX2)

setup(ext_modules=modules, options={"build_ext": {"parallel": os.cpu_count()}})
