"""Two thousand sites in one run, at the default pace."""

import json
from pathlib import Path

import pytest
from many_sites import many_sites
from running import read_feed, run

pytestmark = pytest.mark.slow


def test_every_page_of_the_live_sites_is_saved_and_each_dead_site_is_one_failure():
    with many_sites(2000, pages=2) as sites:
        Path("sites.txt").write_text("\n".join(sites.urls))
        result = run("ladon", "crawl", "--refs", "sites.txt", "--job", "job", "-O", "out.jsonl")
    assert result.returncode == 2, result.stderr[-3000:]
    assert sorted(row["url"] for row in read_feed("out.jsonl")) == sorted(sites.page_urls)
    causes = json.loads(run("ladon", "failures", "job", "--json").stdout)["causes"]
    failed = [failure["ref"] for cause in causes for failure in cause["failures"]]
    assert sorted(failed) == sorted(sites.dead_urls)
