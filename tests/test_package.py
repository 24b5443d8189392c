import shutil
import subprocess
import sys
import tomllib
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


def test_files_need_only_the_tables_extra(tmp_path):
    code = """
import sys
sys.modules |= dict.fromkeys(["isal", "matplotlib", "python_calamine", "rich", "typer"])
import gzip, pyarrow.parquet, streamr2
pyarrow.parquet.write_table(pyarrow.table({"y": [1, 3], "p": [2, 2]}), "log.parquet")
open("log.csv", "w").write("y,p\\n1,2\\n")
print(streamr2.evaluate(["log.parquet", "log.csv"], "y", "p").to_columns()["n"])
open("log.gz", "wb").write(gzip.compress(b"y,p"))
streamr2.evaluate("log.gz", "y", "p")
"""
    result = run(code, tmp_path)
    assert result.stdout == "[3]\n"
    assert "`cli` extra, for isal" in result.stderr


def test_zones_work_without_the_systems_database(tmp_path):
    """Windows has none, so there the package brings one."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    assert "tzdata; sys_platform == 'win32'" in project["project"]["dependencies"]
    code = """
import streamr2, zoneinfo
zoneinfo.reset_tzpath([])
(line := streamr2.Timeline()).update(0, 1, 2)
print(*line.series("1d", "Asia/Tokyo"))
"""
    assert run(code, tmp_path).stdout == "1970-01-01 00:00:00+09:00\n"
