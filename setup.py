"""Compiles every module that has a stub beside it. The metadata is in pyproject.toml."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PLATFORM = sysconfig.get_platform()
if PLATFORM.startswith("win"):
    COMPILING, LINKING = ["/O2", "/fp:precise", "/D__builtin_prefetch=(void)"], []
    X86_BUILDS = {"_avx2": ["/arch:AVX2", "/fp:contract"]}
else:
    # These follow the user's CFLAGS. In the compiler, fast-math would delete the low half of every
    # sum. In the linker, it would make importing the package turn all tiny floats into zero.
    LINKING = ["-O3", "-fno-fast-math", "-fno-unsafe-math-optimizations"]
    COMPILING = [*LINKING, "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"]
    AVX2 = ["-mavx2", "-mfma", "-ffp-contract=fast", "-fno-signed-zeros"]
    X86_BUILDS = {"_avx2": AVX2, "_avx512": [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl"]}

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
    module = Extension(
        name,
        [source.as_posix()],
        extra_compile_args=COMPILING + (flags or []),
        extra_link_args=LINKING,
    )
    return cythonize([module], build_dir=f"build/c{variant}", compiler_directives=DIRECTIVES)


modules = []
for stub in sorted(Path("streamr2").rglob("*.pyi")):
    modules += compiled(stub.with_suffix(".py"))
if PLATFORM.endswith(("x86_64", "amd64")):
    for variant, flags in X86_BUILDS.items():
        modules += compiled(Path("streamr2/kernel/blocks.py"), variant, flags)

setup(ext_modules=modules, options={"build_ext": {"parallel": os.cpu_count()}})
