"""Concurrent plugins that block the thread."""

import asyncio
import threading
import time

from trees import Listed

_lock = threading.Lock()


def holds_a_lock(ref, client):
    with _lock:
        return client.get(ref).value.decode()


def sleeps(ref, client):
    text = client.get(ref).value.decode()
    time.sleep(0 if text == "/0" else 60)
    return text


async def sleeps_in_a_task(ref, client):
    async def ask():
        time.sleep(0 if text == "/0" else 60)

    text = (await client.get(ref)).value.decode()
    await asyncio.gather(ask())
    return text


class Blocking(Listed):
    def __init__(self, url, how):
        super().__init__([f"{url}/{number}" for number in range(100)], globals()[how])
