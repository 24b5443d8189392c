import json

import pytest
from typer.testing import CliRunner

from streamr2.cli.commands import app


def score(tmp_path, text, *options):
    if text is not None:
        (tmp_path / "log.csv").write_text(text)
    arguments = ["score", str(tmp_path / "log.csv"), "--true", "y", "--pred", "p", *options]
    return CliRunner().invoke(app, arguments)


def test_json_has_the_summary_with_null_for_undefined(tmp_path):
    (record,) = json.loads(score(tmp_path, "y,p\n1,2\n3,2\n4,NA\n", "--format", "json").stdout)
    assert (record["n"], record["n_skipped"], record["r2"], record["pearson_r"]) == (2, 1, 0, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "no such file"), ("y,q\n1,2\n", "no column 'p'"), ("y,p\n1,2\n3,x\n", "row 2: 'x'")],
)
def test_bad_input_gets_one_message_and_status_2(tmp_path, text, message):
    result = score(tmp_path, text)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
