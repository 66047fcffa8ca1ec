"""A notebook's cell that is edited and run again, with the same job folder."""

import pytest
from web import page

from ladon import HttpClient, JobError, RunConfig, read_job, run_plugin
from ladon_scrapy import SitePlugin


def urls_after(plugin, **options):
    with HttpClient() as client:
        run_plugin(plugin, client, RunConfig(job_dir="job", **options))
    return [record["url"] for record in read_job("job")]


@pytest.mark.parametrize(("path", "fields"), [("b/", None), ("a/", {"name": "h1"})])
def test_other_arguments_do_not_get_the_old_records(site, path, fields):
    site.routes |= {"/a/": page(text="A"), "/b/": page(text="B")}
    assert urls_after(SitePlugin(site / "a/")) == [site / "a/"]
    with pytest.raises(JobError, match="belongs to another crawl"):
        urls_after(SitePlugin(site / path, fields))
    assert urls_after(SitePlugin(site / "a/")) == [site / "a/"]


def test_an_update_may_bring_other_arguments(site):
    site.routes |= {"/a/": page(text="A"), "/b/": page(text="B")}
    urls_after(SitePlugin(site / "a/"))
    assert urls_after(SitePlugin(site / "b/"), update=True, max_gone=100) == [site / "b/"]
    assert urls_after(SitePlugin(site / "b/")) == [site / "b/"]


def test_a_job_from_before_the_arguments_were_kept_goes_on(site, monkeypatch):
    site.routes["/a/"] = page(text="A")
    with monkeypatch.context() as earlier:
        earlier.delattr(SitePlugin, "job_arguments")
        urls_after(SitePlugin(site / "a/"))
    assert urls_after(SitePlugin(site / "a/")) == [site / "a/"]
