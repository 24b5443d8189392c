import numpy as np
import pandas as pd
import pytest
from streams import DAY, HOUR, stream

import streamr2 as sr
from streamr2.evaluation.engines import paths
from streamr2.files import sources
from streamr2.plot import plot
from streamr2.reports import scorecard_verdicts as verdicts

TIMES, Y, P = stream(np.random.default_rng(1), "normal", 60, "plain", 6)
INCIDENT = P + 3 * (TIMES // HOUR == 5 * 24 + 9)


def write(cli, **columns):
    return cli.write(
        "log", pd.DataFrame({"t": TIMES + 19_723 * DAY, "y": Y, **columns}).to_csv(index=False)
    )


def words(result):
    return " ".join(result.stdout.split())


def test_the_interval_comes_from_twenty_stretches_however_the_log_is_read(cli, monkeypatch):
    stretches = (np.array_split(column, 20) for column in (Y, P))
    want = sr.interval(map(sr.score, *stretches, strict=True))
    for batch in (1 << 17, 30):
        monkeypatch.setattr(paths, "BATCH", batch)
        monkeypatch.setattr(sources, "BLOCK_BYTES", 40 * batch)
        (record,) = cli.records(write(cli, p=P))
        assert (record["r2_low"], record["r2_high"]) == pytest.approx(want, abs=0.003)
    assert "95% interval" in cli.score("log").stdout
    assert cli.records(cli.write("few", "y,p\n1,2\n3,3\n"))[0]["r2_low"] is None


def test_a_lead_is_judged_on_the_rows_that_both_models_have(cli):
    def verdict(q):
        return words(cli.score(write(cli, p=P, q=q), "--pred", "q"))

    assert "p is ahead of q by more than noise" in verdict(P + 0.5)
    easy_rows_only = np.where(abs(Y - P) < 1, P, np.nan)
    assert "The lead of q over p is within noise" in verdict(easy_rows_only)
    assert "q has the higher R², but is behind p" in verdict(easy_rows_only + 0.2)


def test_degraded_periods_are_marked_in_the_table_and_on_the_plot(cli):
    result = cli.score(write(cli, p=INCIDENT), "--time", "t", "--every", "1h")
    (marked,) = [line for line in result.stdout.splitlines() if line.rstrip().endswith("  offset")]
    assert marked.startswith("2024-01-06 09:00")
    assert "It was degraded on 2024-01-06 09:00 (offset)." in words(result)
    legend = plot(Y, INCIDENT, time=TIMES, every="1h").axes[2].get_legend()
    assert "MSE degraded" in [text.get_text() for text in legend.texts]


def test_a_lasting_incident_is_one_range_and_is_worked_out_once(cli, monkeypatch):
    calls, original = [], verdicts.incidents
    monkeypatch.setattr(verdicts, "incidents", lambda *given: calls.append(1) or original(*given))
    log = write(cli, p=P + 3 * (TIMES >= 5 * DAY + 9 * HOUR))
    result = cli.score(log, "--time", "t", "--every", "1h", "--plot", "out.png")
    assert "It was degraded from 2024-01-06 09:00 to 2024-01-06 23:00 (offset)." in words(result)
    assert len(calls) == 1


def test_each_group_is_held_against_its_own_history(cli):
    group = np.arange(len(Y)) % 2
    log = write(cli, p=P + 3 * group * (TIMES >= 5 * DAY + 12 * HOUR), g=group)
    lines = cli.score(log, "--time", "t", "--every", "6h", "--by", "g").stdout.splitlines()
    marked = [line.split()[:3] for line in lines if line.rstrip().endswith("  offset")]
    assert marked == [["1", "2024-01-06", "12:00"], ["1", "2024-01-06", "18:00"]]


@pytest.mark.parametrize("day", ["2024-09-07", "2024-09-08", "2024-09-09"])
def test_a_degraded_day_is_named_on_the_zone_s_clock_though_it_skips_midnight(day):
    times = pd.date_range("2024-08-01", "2024-09-12", freq="10min", tz="America/Santiago")
    y, error = np.random.default_rng(0).normal(size=(2, len(times)))
    log = pd.DataFrame(
        {"t": times, "y": y, "p": y + error * (1 + 4 * (times.strftime("%F") == day))}
    )
    card = sr.evaluate(log, "y", "p", time="t", every="1d", tz="America/Santiago")
    assert f"It was degraded on {day} " in str(card)
