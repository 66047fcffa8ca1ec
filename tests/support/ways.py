"""The same calls through each interface, since the policy must hold in all of them."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

from running import crawl
from trees import Listed

from ladon import AsyncHttpClient, HttpClient, HttpClientConfig

# What the library's clients do by default, asked of the spider.
_PLAIN = {"retries": 0, "respect_robots_txt": False, "backoff_base_seconds": 0.0}
_PLAIN["retry_on_status"] = [429, 503]


class Session:
    """What a script gets. ``get`` and the others wait for their results; ``many`` overlaps."""

    def __init__(self, client, wait, many):
        self.client, self._wait, self.many = client, wait, many

    def __getattr__(self, verb):
        return lambda *args, **options: self._wait(getattr(self.client, verb)(*args, **options))


def by_sync_client(script, settings=None, **config):
    with HttpClient(HttpClientConfig(**config), settings=settings) as client:

        def many(urls):
            with ThreadPoolExecutor(len(urls)) as pool:
                return list(pool.map(client.get, urls))

        return script(Session(client, lambda result: result, many))


async def _on_a_thread(script, client):
    loop = asyncio.get_running_loop()

    async def awaited(make):
        return await make()

    def call(make):
        return asyncio.run_coroutine_threadsafe(awaited(make), loop).result()

    class Deferring:
        def __getattr__(self, name):
            method = getattr(client, name)
            if name in ("circuit_state", "set_crawl_delay"):
                return method
            return lambda *args, **options: lambda: method(*args, **options)

    def many(urls):
        return call(lambda: asyncio.gather(*map(client.get, urls)))

    return await asyncio.to_thread(script, Session(Deferring(), call, many))


def by_async_client(script, settings=None, **config):
    async def main():
        async with AsyncHttpClient(HttpClientConfig(**config), settings=settings) as client:
            return await _on_a_thread(script, client)

    return asyncio.run(main())


def by_spider(script, settings=None, **config):
    outcome = []

    async def consume(ref, client):
        task = asyncio.create_task(_on_a_thread(script, client))
        await asyncio.wait([task])
        outcome.append(task)

    stated = {"RETRY_TIMES": "retries", "RETRY_HTTP_CODES": "retry_on_status"}
    left_to_settings = {stated.get(name) for name in settings or ()}
    fields = {k: v for k, v in _PLAIN.items() if k not in left_to_settings} | config
    if all(isinstance(value, str | int | float | list | dict) for value in fields.values()):
        fields = json.dumps(fields)
    more = {
        "LADON_CLIENT": fields,
        "LADON_OUTAGE_PATIENCE": 0,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 16,
    }
    result = crawl(Listed(["leaf"], consume), more | (settings or {}))
    assert outcome, result.summary.message
    return outcome[0].result()


WAYS = {"sync": by_sync_client, "async": by_async_client, "spider": by_spider}
