import pytest
from sites import reply


@pytest.fixture
def site(site):
    """A site that has only the routes it is given."""
    site.default = reply(status=404)
    return site
