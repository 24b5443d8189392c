"""A row that sums up the others stops the run, and ordinary data does not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamr2.files import sources
from streamr2.files.request import Format, Request, Rows
from streamr2.files.totals import TotalsCheck

ROWS = "a,2,3\nb,4,4\nc,5,4\nd,9,8\n"
FLIGHTS = pd.read_csv(Path(__file__).parents[2] / "examples" / "data" / "flights.csv")
LOG = pd.DataFrame({"k": FLIGHTS.airport, "y": FLIGHTS.minutes, "p": FLIGHTS.recent / 1.0001})


def summary(log, how="sum"):
    return pd.DataFrame(
        [{"k": "Average" if how == "mean" else "Alle", "y": log.y.agg(how), "p": log.p.agg(how)}]
    )


@pytest.mark.parametrize("last", ["Total,20,19", ",20,19", "\n合計,20.0,19.0\nSource: ours,,"])
def test_a_total_stops_the_run_and_names_its_row(cli, last):
    assert "row 5 (y 20, p 19) is the total" in cli.refusal(
        cli.write("log", f"k,y,p\n{ROWS}{last}")
    )


def test_the_options_take_a_total_out_or_keep_it(cli):
    cli.write("log", f"k,y,p\n{ROWS}Total,20,19\n")
    for option in (["--skip-footer", "1"], ["--comment", "Total"]):
        assert cli.records("log", *option)[0]["r2"] == pytest.approx(23 / 26, rel=1e-14)
    assert cli.records("log", "--keep-totals")[0]["n"] == 5


CENTRED = LOG.assign(y=LOG.y - 200.123, p=LOG.p - 200.123)
GAPS = LOG.assign(p=LOG.p.where(LOG.index % 7 > 0), y=LOG.y.where(LOG.index % 11 > 0))
LAYOUTS = {
    "below": [LOG, summary(LOG)],
    "on top": [summary(LOG), LOG],
    "above the means": [LOG, summary(LOG), summary(LOG, "mean")],
    "below the means": [LOG, summary(LOG, "count"), summary(LOG, "mean"), summary(LOG)],
    "means alone": [LOG, summary(LOG, "mean")],
    "subtotals": [*(x for _, g in LOG.groupby("k") for x in (g, summary(g))), summary(LOG)],
    "of both signs": [CENTRED, summary(CENTRED)],
    "with gaps": [GAPS, summary(GAPS)],
}


@pytest.mark.parametrize("digits", [None, "%.2f", "%.6g"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_summaries_that_people_add_to_a_real_log(cli, monkeypatch, layout, digits):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 20_000)
    pd.concat(LAYOUTS[layout]).to_csv("log", index=False, float_format=digits)
    assert "--keep-totals" in cli.refusal("log", "--by", "k")


def test_a_total_in_other_formats_or_beside_a_second_file(cli):
    log = pd.concat([LOG[:50], summary(LOG[:50])], ignore_index=True)
    log.to_excel("log.xlsx")
    assert "row 51" in cli.refusal("log.xlsx")
    assert "row 51" in cli.refusal(cli.write("log", log.to_json()))
    log[["p"]].to_csv("log")
    log[["y"]].to_csv("actuals")
    assert "row 51" in cli.refusal("log", "--actuals", "actuals", "--on", "")


def test_a_small_table_needs_a_label_or_a_total_that_stands_out(cli):
    for rows in ("a,1,1\nb,1,1\nc,9,9\nTotal,11,11", ROWS + "Average,5,4.75\nSum,20,19"):
        assert "is the total" in cli.refusal(cli.write("log", f"k,y,p\n{rows}"))
    assert cli.records(cli.write("log", "k,y,p\na,1,1\nb,1,1\nc,9,9\nd,11,11"))[0]["n"] == 4


def test_a_total_that_is_masked_or_has_no_actual_value_does_no_harm(cli):
    cli.write("log", "k,y,p,w\n" + ROWS.replace("\n", ",1\n") + "Total,20,19,0\n")
    assert cli.records("log", "--weight", "w")[0]["n"] == 4
    cli.write("actuals", "k,y,other\n" + ROWS)
    joined = ["--actuals", "actuals", "--on", "k", "--skip-footer", "1"]
    assert cli.records("log", *joined)[0]["r2"] == pytest.approx(23 / 26, rel=1e-14)


def is_stopped(y, p):
    check = TotalsCheck(Request(["y", "p"]), Format())
    check.add(Rows({"y": np.array(y, float), "p": np.array(p, float)}, None, {}, None))
    try:
        check.finish()
    except ValueError:
        return True
    return False


@pytest.mark.parametrize("rows", range(1, 30))
def test_regular_series_are_data(rows):
    counting = np.arange(rows)
    for y in (
        counting,
        counting + 1,
        counting[::-1],
        counting % 2,
        0 * counting,
        0 * counting + 2.5,
    ):
        assert not is_stopped(y, y)


@pytest.mark.parametrize("rows", [30, 1000])
def test_random_logs_are_data(rows):
    rng = np.random.default_rng(0)
    for draw in (rng.normal, rng.lognormal, rng.poisson, lambda size: rng.pareto(1, size)):
        for digits in (0, 2, 15) * 30:
            y = 10 * draw(size=rows)
            assert not is_stopped(y.round(digits), (y + rng.normal(size=rows)).round(digits))
