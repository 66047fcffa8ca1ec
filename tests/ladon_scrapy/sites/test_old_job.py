import shutil
from pathlib import Path

from running import crawl

from ladon_scrapy.demo import shop


def test_a_job_of_format_2_that_ladon_crawl_made_is_updated_in_place():
    shop.serve()
    shutil.copytree(Path(__file__).with_name("job-2"), "job")
    url = f"http://127.0.0.1:{shop.PORT}/kitchen/pans/"
    arguments = {"url": url, "fields": {"name": "h1::text"}, "allow": [], "deny": []}
    result = crawl("ladon_scrapy:SitePlugin", {"JOBDIR": "job"}, plugin_args=arguments, update=True)
    assert (result.reason, len(result.records)) == ("finished", 20)
    changes = result.summary.totals.update
    assert (changes["added"], changes["changed"], changes["removed"]) == (0, 0, 0)
