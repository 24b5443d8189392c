import csv
import io
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager, get_data_path
from oracle import P, Y
from rich.cells import cell_len

import streamr2 as sr
from streamr2.evaluation.sample import SIZE
from streamr2.plot import plot

LOG = "t,k,y,p,q\n" + "".join(
    f"2024-01-0{1 + i // 3},{'ab'[i % 2]},{y},{p},6\n"
    for i, (y, p) in enumerate(zip(Y, P, strict=True))
)
HOSTILE = ["[bold]x[/]", "\x1b[2J", "=1+1", r"$\bad{$", ":smile:", "_hidden", "-5"]
COMMAND = [sys.executable, "-m", "streamr2", "score", "--true", "y", "--pred", "p"]


def test_json_and_csv_have_a_full_precision_record_per_model_group_and_period(cli):
    options = [
        cli.write("log", LOG),
        "--pred",
        "q",
        "--by",
        "k",
        "--time",
        "t",
        "--every",
        "1d",
        "--n-features",
        "0",
    ]
    records = cli.records(*options)
    cell = {"model": "p", "group": "a", "period": "2024-01-01T00:00:00+00:00"}
    assert (cell | sr.score([2, 5], [3, 4]).summary(0)).items() <= records[0].items()
    assert (len(records), records[1]["r2"]) == (8, None)
    rows = list(csv.DictReader(io.StringIO(cli.score(*options, "--format", "csv").stdout)))
    assert rows == [{k: "" if v is None else str(v) for k, v in r.items()} for r in records]


def test_the_table_fits_80_columns_and_ends_with_the_diagnosis(cli):
    rng = np.random.default_rng(0)
    rows = (
        f"{'long name ' * 5}{i % 3000},{y},{p}\n"
        for i, (y, p) in enumerate(rng.normal(0, 1e7, (9000, 2)))
    )
    lines = cli.score(
        cli.write("log", "k,y,p\n" + "".join(rows)), "--by", "k", "--n-features", "1"
    ).stdout.splitlines()
    assert "30 lowest R² of 3,000" in lines[0]
    assert max(map(len, lines)) <= 80
    assert len(lines) < 150
    assert "…" not in "".join(lines)
    assert "would lift R²" in " ".join(lines[-3:]).replace("  ", " ")


NAMES = {"short": "oslo", "long": "Ω" * 70, "double-width": "北京市朝阳区" * 4}
WIDTHS = [*range(1, 30, 4), *range(30, 125)]
HEADINGS = {"skipped", "R²", "r²", "RMSE", "MAE", "bias", "95% interval", "labelled"}


def table_command(cli, command, name):
    """The arguments of a command whose tables hold the name."""
    y, noise = np.random.default_rng(0).normal(0, 1e7, (2, 2400))
    groups, times = [name, "b"] * 1200, np.full(2400, time.time() - 7200)
    if command in ("score", "merge"):
        rows = (f"2024-01-01,{k},{a},{b}\n" for k, a, b in zip(groups, y, y + noise, strict=True))
        log = cli.write("log", "t,shop,y,p\n" + "".join(rows))
        options = ["--true", "y", "--pred", "p", "--by", "shop", "--time", "t", "--every", "1d"]
        assert cli("score", log, *options, "--save", "state.json").exit_code == 0
        return ["merge", "state.json"] if command == "merge" else ["score", log, *options]
    with sr.Monitor("monitor.db") as monitor:
        monitor.predict_many(range(2400), y + noise, segment={"shop": groups}, time=times)
        monitor.label_many(range(2400), y)
    return [command, "monitor.db", *(["--by", "shop"] if command == "report" else [])]


def tables_in(output):
    """For each table: its lines, and the headings of the columns that it says were left out."""
    for paragraph in output.split("\n\n"):
        if found := re.search(r"^(shop|model).*  ?rows .*", paragraph, re.MULTILINE | re.DOTALL):
            table, *note = re.split(r"\nN\s*o\s+r\s*o\s*o\s*m", found[0])
            said = "".join("".join(note).split())
            yield table.splitlines(), {h for h in HEADINGS if h.replace(" ", "") in said}


def numbers_in(lines):
    """By heading, the texts that end where the heading ends, counted in a terminal's cells."""
    cell = re.compile(r"95% interval|\S+ to \S+|\S+")
    heading, *rows = (
        {cell_len(line[: found.end()]): found[0] for found in cell.finditer(line)} for line in lines
    )
    return {
        title: [row[end] for row in rows if end in row]
        for end, title in heading.items()
        if title in {"rows", *HEADINGS}
    }


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("command", ["score", "merge", "report", "status"])
def test_headings_and_numbers_are_whole_at_every_width(cli, monkeypatch, command, name):
    arguments = table_command(cli, command, NAMES[name])

    def printed(width):
        monkeypatch.setenv("COLUMNS", str(width))
        return list(tables_in(cli(*arguments).stdout))

    roomy = printed(300)
    assert len(roomy) == (1 if command == "status" else 2)
    for width in WIDTHS:
        tables = printed(width)
        for (lines, left_out), (whole, _) in zip(tables, roomy, strict=True):
            kept = {key: texts for key, texts in numbers_in(whole).items() if key not in left_out}
            assert numbers_in(lines) == kept, width
            assert lines[0].split("rows")[0].split() == whole[0].split("rows")[0].split()
            assert max(map(cell_len, lines)) <= max(width, 50)
        folded = "".join(c for c in "".join(tables[0][0]) if c in NAMES[name])
        assert name == "short" or folded == NAMES[name], width


@pytest.mark.parametrize(
    ("content", "bar", "status"), [(LOG, "0.92", 0), (LOG, "0.93", 1), ("y,p\n1,1\n", "-9", 1)]
)
def test_fail_under(cli, content, bar, status):
    result = cli.score(cli.write("log", content), f"--fail-under={bar}")
    assert (result.exit_code, bool(result.stderr), "RMSE" in result.stdout) == (
        status,
        status,
        True,
    )


def test_names_from_the_data_stay_text(cli):
    cli.write("log", "k,y,p\n" + "".join(f"{name},{i},2\n" for name in HOSTILE for i in (1, 2)))
    shown = cli.score("log", "--by", "k", "--plot", "out.svg").stdout
    assert "\x1b" not in shown
    assert all(name.replace("\x1b", r"\x1b") in shown for name in HOSTILE)
    assert "<svg" in (cli.folder / "out.svg").read_text()
    cells = {
        row[1]
        for row in csv.reader(io.StringIO(cli.score("log", "--by", "k", "--format", "csv").stdout))
    }
    assert {"'=1+1", "-5"} <= cells


@pytest.mark.parametrize(
    "content", [LOG, "t,k,y,p,q\n", "t,k,y,p,q\n0001-01-01,a,1,1,\n9999-12-31,,1,1,\n"]
)
@pytest.mark.parametrize("options", [[], ["--time", "t", "--every", "1d"]])
def test_any_log_can_be_drawn(cli, content, options):
    assert (
        cli.score(cli.write("log", content), "--pred", "q", *options, "--plot", "out.png").exit_code
        == 0
    )
    assert (cli.folder / "out.png").read_bytes().startswith(b"\x89PNG")


def test_python_draws_a_bounded_repeatable_sample_with_numbers_from_all_rows():
    y, noise = np.random.default_rng(0).normal(size=(2, 50_000))
    first, again = (plot(y, {"_$model$": y + noise}) for _ in range(2))
    points = first.axes[1].collections[0].get_offsets()
    assert len(points) == SIZE
    assert np.array_equal(points, again.axes[1].collections[0].get_offsets())
    assert sum(bar.get_width() for bar in first.axes[3].patches) == pytest.approx(
        1 - sr.score(y, y + noise).r2
    )
    assert len(first.legends[0].texts) == 2
    assert first._repr_png_().startswith(b"\x89PNG")


@pytest.fixture
def install_font(tmp_path, monkeypatch):
    """Hides the machine's fonts, and gives a function that installs one for some characters."""
    manager, installed = font_manager.fontManager, []
    own = [font for font in manager.ttflist if font.fname.startswith(get_data_path())]
    monkeypatch.setattr(manager, "ttflist", own)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: installed)

    def install(family, characters, weight=400):
        pen, builder = TTGlyphPen(None), FontBuilder(1000)
        pen.moveTo((0, 0))
        pen.lineTo((400, 800))
        pen.lineTo((800, 0))
        pen.closePath()
        glyphs = dict.fromkeys([".notdef", "triangle"], pen.glyph())
        builder.setupGlyphOrder(list(glyphs))
        builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "triangle"))
        builder.setupGlyf(glyphs)
        builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
        builder.setupHorizontalHeader(ascent=800, descent=-200)
        builder.setupNameTable({"familyName": family, "styleName": "Regular", "psName": family})
        builder.setupOS2(usWeightClass=weight)
        builder.setupPost()
        installed.append(str(tmp_path / f"{family}.ttf"))
        builder.save(installed[-1])

    (tmp_path / "damaged.ttf").write_bytes(b"no font")
    installed.append(str(tmp_path / "damaged.ttf"))
    manager._findfont_cached.cache_clear()
    yield install
    manager._findfont_cached.cache_clear()


def card_of(true="y", model="p", by="k", group="a"):
    return sr.evaluate(pa.table({true: Y, model: P, by: [group, "b"] * 3}), true, model, by=by)


def saved_as_svg(figure):
    """Warnings are errors here, so saving also shows that Matplotlib misses no character."""
    figure.savefig(io.BytesIO(), format="png")
    figure.savefig(svg := io.StringIO(), format="svg")
    return svg.getvalue()


@pytest.mark.parametrize("place", ["true", "model", "by", "group"])
def test_a_name_is_drawn_in_the_installed_fonts_that_have_it(install_font, caplog, place):
    install_font("Hanzi", "北京")
    install_font("Hangul", "서", weight=500)
    svg = saved_as_svg(card_of(**{place: "北京 서"}).plot())
    assert ("#Hanzi-" in svg, "#Hangul-" in svg, "LastResort" in svg) == (True, True, False)
    assert caplog.messages == []


def test_characters_that_no_font_has_give_one_note_until_one_is_installed(install_font, caplog):
    install_font("North", "北")
    with pytest.warns(
        UserWarning, match="no installed font has the characters 京, 市, so"
    ) as notes:
        svg = saved_as_svg(plot(Y, {"北京": P}, by=["北京市", "b"] * 3))
    assert (len(notes), "#North-" in svg, caplog.messages) == (1, True, [])
    install_font("Capital", "京市")
    assert "LastResort" not in saved_as_svg(plot(Y, {"北京": P}, by=["北京市", "b"] * 3))


def test_hebrew_needs_no_further_font_and_runs_from_right_to_left(install_font):
    svg = saved_as_svg(card_of(group="אב").plot())
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    alef, bet = (
        re.search(
            rf'#DejaVuSans-{font.get_char_index(ord(c)):x}"(?: transform="translate\(([\d.]+))?',
            svg,
        )
        for c in "אב"
    )
    assert float(alef[1] or 0) > float(bet[1] or 0)


@pytest.mark.parametrize("file", ["out.png", "out.svg"])
def test_the_command_draws_a_name_in_an_installed_font(cli, install_font, file):
    arguments = [cli.write("log", LOG.replace(",a,", ",北京,")), "--by", "k", "--plot", file]
    assert cli.score(*arguments).exit_code == 0
    install_font("Hanzi", "北京")
    boxes = (cli.folder / file).read_bytes()
    result = cli.score(*arguments)
    drawn = (cli.folder / file).read_bytes()
    assert (result.exit_code, result.stderr, drawn == boxes) == (0, "", False)
    assert (b"#Hanzi-" in drawn) == (file == "out.svg")


def test_help_has_an_example_and_version_works(cli):
    assert "streamr2 score log.csv --true" in cli("--help").stdout
    assert "streamr2 score log.csv --true" in cli("score", "--help").stdout
    assert cli("--version").stdout == f"streamr2 {sr.__version__}\n"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
class TestAsAProcess:
    def test_a_closed_pipe_is_quiet(self, cli):
        cli.write("log", "k,y,p\n" + "".join(f"{i},1,2\n" for i in range(5000)))
        command = [*COMMAND, "log", "--by", "k", "--format", "csv"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.close()
            assert process.stderr.read() == b""
        assert process.returncode == -signal.SIGPIPE

    def test_ctrl_c_is_quiet_and_leaves_no_copy_of_the_input(self, cli):
        environment = os.environ | {"TMPDIR": str(cli.folder)}
        with subprocess.Popen(
            [*COMMAND, "-"], stdin=subprocess.PIPE, stderr=subprocess.PIPE, env=environment
        ) as process:
            deadline = time.monotonic() + 60
            while not list(cli.folder.glob("*/copy")) and time.monotonic() < deadline:
                time.sleep(0.02)
            process.send_signal(signal.SIGINT)
            assert process.stderr.read() == b""
        assert (process.returncode, os.listdir(cli.folder)) == (130, [])


def test_the_command_says_when_no_font_has_a_name(cli, install_font):
    cli.write("log", "k,y,p\n北,1,2\n北,3,5\n")
    result = cli.score("log", "--by", "k", "--plot", "out.png")
    assert result.exit_code == 0
    assert result.stderr.startswith("streamr2: note: no installed font has the characters 北")
