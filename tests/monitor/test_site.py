"""The pages of `streamr2 serve`, from a real server and in a real browser."""

import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import postgres
import pytest
from playwright.sync_api import sync_playwright

import streamr2 as sr

EXAMPLE = Path(__file__).parents[2] / "examples" / "monitored_service.py"
HOSTILE = [
    "<script>document.title = 'ran'</script>",
    "\"'><img src=x onerror=\"document.title = 'ran'\">",
    "{{ 7 * 7 }} $\\frac{$ &amp; #?&name=eta/../%2e",
    "W" * 300,
    "東京 \u202eسلم\n\x1b\udc80",
]
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def serving(address, *flags):
    command = [sys.executable, "-m", "streamr2", "serve", str(address), "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", process.stderr.readline())[0]
        finally:
            process.kill()
        assert not re.search("Traceback|secret", process.stderr.read())


def fetch(url, **request):
    try:
        reply = opener.open(urllib.request.Request(url, **request), timeout=60)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.read().decode()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The example's monitor, with a second model that has no alarm."""
    path = tmp_path_factory.mktemp("demo") / "demo.db"
    subprocess.run([sys.executable, EXAMPLE, path], check=True, capture_output=True)
    with sr.Monitor(path) as monitor:
        monitor.predict("private-id", 1234.5, "calm")
        monitor.label("private-id", 9876.5)
    return path


@pytest.fixture(scope="module")
def site(demo):
    with serving(demo) as url:
        yield url


@pytest.fixture(params=[1200, 360], ids=["desk", "phone"])
def page(request):
    """A browser's page, which must fit its width and load nothing from elsewhere."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        opened, seen = browser.new_page(viewport={"width": request.param, "height": 700}), []
        opened.on("request", lambda one: seen.append(one.resource_type == "document" or one.url))
        opened.on("console", lambda message: seen.append(message.text))
        yield opened
        browser.close()
    assert set(seen) == {True}


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_person_who_is_paged_finds_the_city_and_the_past_incident(site, page):
    page.goto(site)
    assert page.locator("h2 a").all_inner_texts() == ["eta", "calm"]
    assert re.search(r"degraded: offset.*Since .* UTC, in city=rome", page.inner_text("main"), re.S)
    assert page.locator("svg path").first.bounding_box()["width"] > 150
    page.click("h2 a")
    assert re.search(r"there are 1[12]\.?\d? too low on average", page.inner_text(".notice"))
    assert page.locator("td.segment").all_inner_texts()[0] == "city=rome"
    assert page.locator("td.segments").all_inner_texts() == ["city=rome", "all"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 1000)")
    assert fits(page)
    page.click("text=1 day")
    assert page.locator("td.segments").all_inner_texts() == ["city=rome"]
    page.click("td >> text=city=oslo")
    assert (page.inner_text("h1"), page.inner_text(".spans b")) == ("city=oslo ok", "1 day")


def test_hostile_names_stay_text_and_their_links_work(path, page):
    with sr.Monitor(path) as monitor:
        for name in HOSTILE:
            monitor.predict(name, 1, name, name)
            monitor.label(name, 2)
    with serving(path, "--show-rows") as url:
        shown = set()
        for place in range(len(HOSTILE)):
            page.goto(url)
            assert fits(page)
            page.locator("h2 a").nth(place).click()
            shown.add(name := page.text_content("h1 bdi"))
            page.click("td.segment a")
            assert page.text_content("h1 bdi") == page.text_content("nav bdi") == name
            assert (fits(page), page.title() == "ran", page.locator("script").count()) == (1, 0, 0)
            assert page.text_content("td.id") == name or len(name) > 128
        assert shown == {*HOSTILE[:4], "東京 \\u202eسلم\\n\\x1b\\udc80"}


def test_ids_and_rows_are_shown_only_when_asked_for(demo, site):
    for path in ("", "model?name=calm", "metrics"):
        assert "private-id" not in fetch(site + path)[1]
    with serving(demo, "--show-rows") as url:
        assert "private-id" in fetch(url + "model?name=calm")[1]
        assert "kept only for 7d" in fetch(url + "model?name=calm&since=28d")[1]


@pytest.mark.parametrize(
    ("path", "status", "reason"),
    [
        ("model?name=typo", 404, "no model &#39;typo&#39;"),
        ("model?name=eta&segment=rome", 404, "no segment &#39;rome&#39;"),
        ("model?name=eta&since=soon", 400, "span is &#39;soon&#39;"),
        ("model?name=eta&since=-1d", 400, "span is"),
        ("model?name=%ff", 400, "not valid UTF-8"),
        ("model", 400, "names no model"),
        ("../etc/passwd", 404, "no such page"),
        ("model?name=eta&since=1s", 200, "degraded"),
        ("model?name=eta&since=999999d", 200, "degraded"),
        ("metrics", 200, "streamr2_muted"),
    ],
)
def test_each_address_gets_its_status_and_its_reason(site, path, status, reason):
    found, text = fetch(site + path)
    assert (found, reason in text) == (status, True)


def test_it_only_reads(site):
    assert (fetch(site, data=b"x")[0], fetch(site, method="HEAD")) == (405, (200, ""))


def test_it_says_that_there_is_no_data_and_that_the_database_is_down(server):
    with postgres.Server("fsync=off") as own:
        address = own.url_of("tester:secret")
        sr.Monitor(address).close()
        with serving(address) as url:
            assert "No model is in use" in fetch(url)[1]
            own.crash()
            for path in ("", "model?name=eta", "metrics"):
                status, text = fetch(url + path)
                assert (status, "cannot be read" in text, "secret" in text) == (503, True, False)
            own.start()
            assert fetch(url)[0] == 200
