import pytest

from ladon import HttpClient, HttpClientConfig


@pytest.fixture(scope="module")
def client():
    """One browser for the tests that need no config of their own. Each has its own site."""
    config = HttpClientConfig(respect_robots_txt=True, timeout_seconds=60)
    with HttpClient(config) as shared:
        yield shared
