from contextlib import closing
from urllib.parse import urlencode

import pytest

from support.browser import Browser
from support.ports import free_address
from support.web import MARKUP, TOKENS, Site, Tuner, request
from tilewright_server.rpc import access

pytestmark = pytest.mark.system

REFRESH = "clearTimeout(timer), plan = () => {}, refresh()"  # The test alone says when.
TEXT = "document.body.innerText"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with closing(Browser(tmp_path_factory.mktemp("profile"))) as running:
        yield running
        assert not running.complaints


def test_no_page_scrolls_sideways_or_runs_users_markup(site, browser):
    browser.open(site.link_file.as_uri())
    browser.until(f"location.href == '{site.url}' && document.querySelector('#tiles') != null")
    assert browser.value("document.cookie") == ""
    pages = [
        "",
        "jobs",
        "jobs/2",
        "jobs/2/failures",
        "workers",
        "kernels",
        "answers",
        "answers/125",
    ]
    for path in [*pages, f"kernel?{urlencode({'name': MARKUP})}"]:
        browser.open(site.url + path)
        browser.value("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert MARKUP[:30] in browser.value(TEXT) or path == "workers"
        assert browser.value("document.images.length") == 1
        for width in (320, 920, 1280):
            browser.resize(width)
            extra = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
            assert browser.value(extra) <= 0, (path, width)


def test_updates_leave_the_reader_in_peace_and_say_when_they_stop(browser, tmp_path, monkeypatch):
    def run_trials(count):
        while count:
            if lease := site.coordinator.lease(tuner.info, 1):
                site.coordinator.report(tuner(lease))
                count -= 1

    monkeypatch.setattr(access, "_REREAD_S", -1)
    tuner = Tuner()
    with Site(tmp_path / "a.db", tmp_path, free_address()) as site:
        site.coordinator.submit(request(range(40), trials=4), None)
        while not site.coordinator.store.job(1).failures:
            run_trials(1)
        browser.resize(1280, 500)
        browser.open(f"{site.url}jobs/1")
        browser.value(f"token.value = '{TOKENS['read']}'; token.form.submit()")
        browser.until(f"location.href == '{site.url}jobs/1' && pulse.textContent == 'Live'")
        browser.value(REFRESH)
        browser.value("""
            const box = document.querySelector("[name=q]");
            const row = document.getElementById("task-30");
            document.querySelector("details").open = true;
            box.value = "half typed";
            row.scrollIntoView();
            const link = document.getElementById("tab-");
            link.focus({preventScroll: true});
            getSelection().selectAllChildren(row.cells[0]);
            var reader = () => [box.isConnected && box.value, document.activeElement == link,
                getSelection().toString().trim(), document.querySelector("details").open,
                scrollY > 0];
        """)
        before, tiles = browser.value("reader()"), "document.querySelector('.tiles').innerText"
        assert before == ["half typed", True, "m=29", True, True]
        shown = browser.value(tiles)
        run_trials(12)
        browser.value(REFRESH)
        assert browser.value("reader()") == before and browser.value(tiles) != shown
        assert browser.value("document.querySelectorAll('[id^=task-]').length") == 40
    browser.value(REFRESH)
    assert (
        "The server does not answer" in browser.value(TEXT) and browser.value("reader()") == before
    )

    with Site(tmp_path / "a.db", tmp_path, site.url.split("/")[2]) as site:
        browser.value(REFRESH)
        assert browser.value("away.hidden && pulse.textContent") == "Live"
        site.tokens.write_text(f"worker {TOKENS['worker']}")
        browser.value(REFRESH)
        assert "You are signed out" in browser.value(TEXT)
