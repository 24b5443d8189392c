import shutil
import subprocess
import sys
from pathlib import Path

import streamr2


def run(code, cwd):
    return subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True)


def test_import_loads_numpy_and_nothing_else(tmp_path):
    code = """
import sys, numpy
before = set(sys.modules)
import streamr2
streamr2.score([1, 2], numpy.ones(2, "f2"))
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
print([name for name in loaded - sys.stdlib_module_names - {"numpy"} if "cython" not in name])
"""
    assert run(code, tmp_path).stdout == "['streamr2']\n"


def test_an_unbuilt_tree_says_how_to_build_it(tmp_path):
    source = Path(streamr2.__file__).parent
    shutil.copytree(source, tmp_path / "streamr2", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    assert "pip install -e ." in run("import streamr2", tmp_path).stderr


def test_a_missing_extra_is_named(tmp_path):
    code = "import sys; sys.modules['typer'] = None; import streamr2.cli; streamr2.cli.main()"
    result = run(code, tmp_path)
    assert result.returncode == 2
    assert 'pip install ".[cli]"' in result.stderr
