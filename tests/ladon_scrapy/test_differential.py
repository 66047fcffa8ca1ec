import sys

from running import REPO, run


def test_the_same_crawl_as_a_hand_written_spider():
    inner = REPO / "tests/ladon_scrapy/same_as_scrapy.py"
    options = ["-o", "addopts=--import-mode=importlib", "-p", "no:cacheprovider", "-q"]
    result = run(sys.executable, "-m", "pytest", *options, "--reactor=asyncio", inner)
    assert result.returncode == 0, result.stdout
