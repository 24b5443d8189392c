import json
import time

import pytest

import streamr2 as sr


@pytest.fixture
def monitor(cli):
    with sr.Monitor("eta.db") as monitor:
        times = [time.time() - days * 86_400 for days in (1, 2, 3, 20)]
        segment = {"city": ["oslo", "oslo", None, "bern"], "app": ["ios", "web", None, "ios"]}
        monitor.predict_many(range(4), [2, 5, 9, 20], "eta", segment=segment, time=times)
        monitor.label_many(range(4), [1, 2, 4, 8])
        yield monitor


def test_a_scorecard_has_every_row_once(monitor):
    found = monitor.scorecard(by="city").to_columns()
    assert (found["city"], list(found["mae"])) == (["bern", "oslo", None], [12, 2, 5])
    weeks = monitor.scorecard("eta", ["city", "app"], "1w")
    assert {start.weekday() for start in weeks.to_columns()["period"]} == {0}
    assert weeks.rollup([]).average("mae") == {"eta": 21 / 4}
    for options, cause in (({"by": "town"}, "no dimension"), ({"model": "x"}, "no model")):
        with pytest.raises(ValueError, match=cause):
            monitor.scorecard(**options)


def test_last_week_by_city(cli, monitor):
    flags = ["--by", "city", "--since", "7d", "--plot", "week.png"]
    monitor.predict_many(range(4), [1, 2, 4, 9], "new", time=[time.time() - 86_400 * 9] * 4)
    assert "too few rows" not in str(monitor.scorecard())
    flags += ["--model", "eta"]
    assert "oslo" in cli("report", "eta.db", *flags).stdout
    records = json.loads(cli("report", "eta.db", *flags, "--format", "json").stdout)
    assert [(record["group"], record["n"]) for record in records] == [("oslo", 2), (None, 1)]
    assert (cli.folder / "week.png").stat().st_size > 10_000


def test_a_report_shows_as_a_table_with_text_escaped(monitor):
    monitor.predict("x", 1, "<b>")
    assert "<td>&lt;b&gt;</td>" in monitor.report()._repr_html_()


@pytest.mark.parametrize("before", [[], ["status", "eta.db"], ["accept", "eta.db"]])
def test_a_url_out_of_place_does_not_show_its_password(cli, monitor, before):
    result = cli(*before, "postgresql://user:s3cret@host/db")
    assert result.exit_code == 2
    assert "s3cret" not in result.stdout + result.stderr
