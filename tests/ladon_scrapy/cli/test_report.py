"""``ladon report`` and ``ladon status``."""

import json
import re
import shutil
from pathlib import Path

import pytest
from parsel import Selector
from running import REPO, crawl
from sites import reply
from trees import Listed, Tree
from values import Frozen

from ladon import Ref
from ladon_scrapy.cli import main

JOB = {"JOBDIR": "job", "RETRY_TIMES": 0}


def report():
    assert main(["report", "job", "-O", "report.html"]) == 0
    return Selector(Path("report.html").read_text())


def history(page):
    """Each run's outcome, added, changed, removed, failed, records and requests saved."""
    rows = [row.xpath("td").xpath("string()").getall() for row in page.css("#history tr")[1:]]
    return [[row[2], *row[4:]] for row in rows]


def list_prices(prices, **arguments):
    """A price is its leaf's version. A negative one fails, and 0 leaves the field empty."""

    def consume(ref, client):
        if prices[ref.url] < 0:
            raise ValueError("no price")
        return {"name": ref.url, "price": prices[ref.url] or None}

    leaves = [Ref(name, version=price) for name, price in prices.items()]
    crawl(Listed(leaves, consume), JOB, **arguments)


@pytest.fixture
def updated():
    list_prices({"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1})
    list_prices({"a": 1, "b": 2, "c": 2, "d": -1, "g": 1, "h": 1, "i": 1}, update=1)


@pytest.fixture
def refused(updated):
    list_prices({"a": 0, "b": 0}, update=1)


def status(capsys, *flags):
    assert main(["status", "job", *flags]) == 0
    return re.sub(" +", " ", capsys.readouterr().out)


def test_after_an_update(updated, capsys):
    page = report()
    assert history(page) == [
        ["partial", "3", "2", "2", "1", "7", "1"],
        ["finished", "6", "", "", "0", "6", ""],
    ]
    assert not page.css("#suspects, s")
    shown = status(capsys)
    assert "\nrecords 7\n" in shown and "\ngone" not in shown
    assert shown.endswith("last update 3 added, 2 changed, 2 removed, 1 requests saved\n")


def test_a_refused_update_is_not_shown_as_done(refused, capsys):
    page = report()
    assert history(page)[0] == ["check failed", "0", "2", "5", "0", "2", "0"]
    assert page.css("#history s::text").getall() == ["0", "2", "5", "2"]
    assert page.css(".tiles b::text").get() == "7"
    assert page.css("#suspects li").xpath("string()").getall() == [
        "price is empty in all 2 records"
    ]
    shown = status(capsys)
    assert "\nrecords 7\n" in shown and "no feed was replaced, and no record removed" in shown
    assert "refused update 0 added, 2 changed, 5 removed" in shown
    assert shown.endswith("suspect fields price is empty in all 2 records\n")
    assert json.loads(status(capsys, "--json"))["records"] == 7


def test_a_refresh_adds_only_what_is_new():
    list_prices({"a": 1, "b": 1})
    list_prices({"b": 1, "c": 1}, refresh=1)
    page = report()
    assert [row[1] for row in history(page)] == ["1", "2"]
    assert page.css(".tiles div").xpath("string()").getall()[-2:] == ["1new", "1gone"]


def test_a_job_of_the_first_format_has_a_report():
    shutil.copytree(REPO / "tests/samples/job-1", "job")
    page = report()
    assert history(page) and page.css("#fields td")


def test_the_report_counts_empty_fields_and_keeps_scraped_text_as_text(site):
    attack = '<script>alert(1)</script>"><img src=x>'
    site.routes["/3"] = reply(status=404)

    def consume(n, client):
        if client.get(site / n).meta["status_code"] != 200:
            raise ValueError(attack)
        return {"name": "x", "zero": 0, "note": [" ", None, "y", "", []][n], attack: Frozen(None)}

    crawl(Listed(range(5), consume), JOB)
    page = report()
    rows = {
        (cells := row.xpath("td//text()").getall())[0]: cells[1:] for row in page.xpath("//tr[td]")
    }
    assert (rows["note"], rows["zero"], rows[f"{attack}.one"]) == (
        ["75.0%", "3"],
        ["0.0%", "0"],
        ["100.0%", "4"],
    )
    assert (
        rows[site.host] == ["4", "1"]
        and rows["ValueError in consume, last status 404"][0] == attack
    )
    assert page.css(".chart i") and page.css("strong::text").get() == "partial"
    assert page.css("#suspects code::text").get().startswith(attack)
    assert not page.xpath("//script | //img | //*[@src or @href]")


def test_a_report_of_a_job_that_saved_nothing():
    crawl(Tree("no scheme"), JOB)
    assert "no scheme" in report().css("pre::text").get()


@pytest.mark.slow
def test_in_a_browser_every_count_of_a_run_fits_a_narrow_window(refused):
    from playwright.sync_api import sync_playwright

    report()
    right_edge = "cells => Math.max(...cells.map(cell => cell.getBoundingClientRect().right))"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for width in (360, 840, 1200):
            page = browser.new_page(viewport={"width": width, "height": 800})
            page.goto(Path("report.html").resolve().as_uri())
            assert 0 < page.locator("td").evaluate_all(right_edge) <= width
