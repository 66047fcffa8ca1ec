"""The library's runners, of whichever Ladon is installed: library.py MODE URL CONCURRENCY OUT."""

import asyncio
import json
import sys

import adapter

from ladon import async_runner, runner
from ladon.networking import AsyncHttpClient, HttpClientConfig
from ladon.networking.client import HttpClient

mode, url, width, out = sys.argv[1:]


def save(item, _):
    file.write(json.dumps(vars(item)) + "\n")


async def save_async(item, other):
    save(item, other)


async def run_async():
    plugin, config = adapter.Async(url), runner.RunConfig(async_concurrency=int(width))
    async with AsyncHttpClient(HttpClientConfig()) as client:
        if mode == "plan":
            for root in await plugin.discover(client):
                plan = await async_runner.plan_crawl(root, plugin, client)
                await async_runner.execute_plan(plan, plugin, client, config, save_async)
        elif hasattr(async_runner, "async_run_plugin"):
            await async_runner.async_run_plugin(plugin, client, config, save_async)
        else:
            for root in await plugin.discover(client):
                await async_runner.async_run_crawl(root, plugin, client, config, save_async)


def run_sync():
    plugin = adapter.Sync(url)
    with HttpClient(HttpClientConfig()) as client:
        if mode == "overlap":
            runner.run_plugin(plugin, client, runner.RunConfig(sync_concurrency=int(width)), save)
        else:
            for root in plugin.discover(client):
                runner.run_crawl(root, plugin, client, runner.RunConfig(), save)


with open(out, "w") as file:
    asyncio.run(run_async()) if mode in ("async", "plan") else run_sync()
