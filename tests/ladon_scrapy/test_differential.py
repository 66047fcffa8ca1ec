import sys

import pytest
from running import REPO, run


@pytest.mark.slow
@pytest.mark.parametrize("name", ["same_as_scrapy.py", "published_packages.py"])
def test_the_same_crawl_as_a_hand_written_spider(name):
    inner = REPO / "tests/ladon_scrapy" / name
    options = ["-o", "addopts=--import-mode=importlib", "-p", "no:cacheprovider", "-q"]
    result = run(sys.executable, "-m", "pytest", *options, "--reactor=asyncio", inner)
    assert result.returncode == 0, result.stdout
