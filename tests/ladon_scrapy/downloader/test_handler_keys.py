"""Meta that only another download handler acts on is never passed over in silence."""

import pytest
from running import crawl
from trees import Listed

from ladon import HttpClient
from ladon.base.errors import FatalCallError


@pytest.mark.parametrize("key", ["playwright", "impersonate", "zyte_api", "zyte_api_automap"])
def test_a_call_that_needs_a_missing_handler_is_refused(site, key):
    with HttpClient() as client, pytest.raises(FatalCallError, match=f"meta has '{key}'"):
        client.get(site.url, meta={key: True})
    assert not site.hits


def test_a_key_that_is_off_needs_no_handler(site):
    with HttpClient() as client:
        assert client.get(site.url, meta={"playwright": False}).ok


def test_a_run_whose_every_request_needs_a_missing_handler_ends_at_the_first(site):
    plugin = Listed([site.url], lambda ref, client: client.get(ref).value)
    result = crawl(plugin, {"LADON_REQUEST_META": {"playwright": True}})
    assert result.reason == "fatal"
    assert "Use render=True" in result.summary.message
