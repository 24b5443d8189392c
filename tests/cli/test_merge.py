import json
import os

import numpy as np
import pytest

import streamr2 as sr

OPTIONS = ["--pred", "q", "--by", "k", "--time", "t", "--every", "1h"]


@pytest.fixture
def logs(cli):
    rng = np.random.default_rng(0)
    for part in range(3):
        rows = (
            f"{i * 37},{'ab'[i % 2]},{y},{y + p},{y - q}\n"
            for i, (y, p, q) in enumerate(rng.normal(size=(300, 3)))
        )
        cli.write(f"part-{part}.csv", "t,k,y,p,q\n" + "".join(rows))
    return sorted(os.listdir())


@pytest.mark.parametrize("options", [OPTIONS, []])
@pytest.mark.parametrize("format", ["table", "json", "csv"])
def test_merge_prints_what_score_prints_however_the_shards_overlap(cli, logs, options, format):
    cli.score(logs[2], logs[1], *options, "--save", "late.json")
    cli.score(logs[0], f"./{logs[1]}", *options, "--save", "early.json")
    merged = cli(
        "merge",
        "late.json",
        "early.json",
        "late.json",
        "--expect",
        "3",
        "--save",
        "all.json",
        "--format",
        format,
    )
    whole = cli.score(*logs, *options, "--format", format, "--save", "whole.json")
    assert merged.stdout == whole.stdout
    # Unless their states are wanted apart, small files are summed as one, which rounds otherwise.
    records = json.loads(cli("merge", "all.json", "--format", "json").stdout)
    for record, direct in zip(records, cli.records(*logs, *options), strict=True):
        for name, value in direct.items():
            assert record[name] == (pytest.approx(value, 1e-12) if type(value) is float else value)
    assert cli("merge", "all.json", "--format", format).stdout == merged.stdout
    assert list(sr.load("all.json")) == logs


def test_standard_input_needs_a_name(cli):
    assert "--shard" in cli.refusal("-", "--save", "state.json")
    cli.score("-", "--save", "state.json", "--shard", "monday", input="y,p\n1,2\n")
    assert list(sr.load("state.json")) == ["monday"]
    assert cli("merge", "state.json", "--fail-under", "0").exit_code == 1


def test_what_cannot_be_merged_is_refused_by_name(cli, logs):
    cli.score(logs[0], logs[2], "--save", "a.json")
    cli.score(logs[1], "--by", "k", "--save", "by.json")
    cli.score(logs[1], "--shard", logs[0], "--save", "other.json")
    sr.save(sr.Accumulator(), "plain.json")
    for arguments, message in [
        (["by.json"], "by.json: shard 'part-1.csv': cannot merge: --by is [] in one and ['k']"),
        (["other.json"], "'part-0.csv' came again with other rows"),
        (["--expect", "3"], "missing: 'part-1.csv'"),
        (["plain.json"], "not written by `streamr2 score --save`"),
        ([logs[0]], "is not JSON"),
    ]:
        result = cli("merge", "a.json", *arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr


def test_one_file_under_two_spellings_of_its_path_counts_once(cli, logs):
    cli.score(logs[0], "--save", "a.json")
    cli.score(os.path.abspath(logs[0]), "--save", "b.json")
    assert cli("merge", "a.json", "b.json", "--expect", "1").stdout == cli("merge", "a.json").stdout
    cli.score(logs[0], "--save", "c.json", "--shard", "a copy")
    assert "have the same sums" in cli("merge", "a.json", "c.json", "--expect", "2").stderr


def test_a_failed_run_leaves_the_old_state_and_never_overwrites_a_log(cli, logs):
    cli.score(logs[0], "--save", "state.json")
    cli.refusal(logs[1], cli.write("z.csv", "y,p\n1,x\n"), "--save", "state.json")
    assert list(sr.load("state.json")) == logs[:1]
    assert "not a saved state" in cli.refusal(*logs, "--save", logs[1])


def test_files_with_one_name_and_equal_totals_but_other_groups_both_count(cli):
    os.mkdir("east")
    for path, group in (("log.csv", "west"), (os.path.abspath("east/log.csv"), "east")):
        cli.write(path, f"g,y,p\n{group},1,2\n{group},4,3\n")
        cli.score(path, "--by", "g", "--save", f"{group}.json")
    assert cli("merge", "west.json", "east.json", "--expect", "2").exit_code == 0
