import asyncio
import random

import pytest
from scrapy import Request, Spider
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.crawler import Crawler
from scrapy.http import Response

from ladon_scrapy.compat.chain import Chain

URL = "http://example.test/"


def random_middleware(name, dice, log):
    def hook(kind, deed, is_async, is_old):
        def act(**given):
            log.append(
                (
                    name,
                    kind,
                    sorted(given),
                    str(given.get("response")),
                    repr(given.get("exception")),
                )
            )
            if deed == "raise":
                raise ValueError(f"{name} {kind}")
            usual = given.get("response")
            return {
                "response": Response(f"{URL}{name}"),
                "request": Request(f"{URL}{name}"),
                "junk": 5,
            }.get(deed, usual)

        async def later(**given):
            await asyncio.sleep(0)
            return act(**given)

        function = later if is_async else act
        if is_old:
            return lambda self, spider, **given: function(spider=spider, **given)
        return lambda self, **given: function(**given)

    deeds = ["pass"] * 9 + ["raise", "raise", "response", "response", "request", "junk"]
    kinds = [kind for kind in ("request", "response", "exception") if dice.random() < 0.8]
    hooks = {
        f"process_{k}": hook(k, dice.choice(deeds), dice.random() < 0.3, dice.random() < 0.2)
        for k in kinds
    }
    return type(name, (), hooks)()


@pytest.mark.filterwarnings("ignore:.*requires a spider argument")
def test_the_chain_does_what_scrapys_manager_does():
    crawler = Crawler(Spider, {"DOWNLOADER_MIDDLEWARE_RESPONSE_EXCEPTIONS": True})
    crawler.spider = Spider("any")

    async def outcome(seed, ours):
        dice, log = random.Random(seed), []
        middlewares = [random_middleware(f"m{n}", dice, log) for n in range(4)]

        async def download(request):
            if seed % 3 == 0:
                raise OSError("down")
            return Response(URL)

        run = (
            Chain(middlewares, crawler).run
            if ours
            else DownloaderMiddlewareManager(*middlewares, crawler=crawler).download_async
        )
        try:
            result = str(await run(download, Request(URL)))
        except Exception as error:
            result = "a type error" if isinstance(error, TypeError) else repr(error)
        return result, [
            (*entry[:4], "bad" if "must return" in entry[4] else entry[4]) for entry in log
        ]

    async def compare():
        for seed in range(500):
            assert await outcome(seed, True) == await outcome(seed, False), seed

    asyncio.run(compare())
