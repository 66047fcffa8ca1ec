"""The downloader middlewares, called in Scrapy's order and by its rules.

Scrapy's own manager wraps every return value in a coroutine and formats every method's name, which
took a tenth of a crawl's time. A property test holds this to the same behaviour.
"""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.http import Response
from scrapy.utils.defer import ensure_awaitable

_Hook = tuple[int, Callable[..., Any]]


class Chain:
    def __init__(self, middlewares: Sequence[object], crawler: Crawler) -> None:
        def hooks(name: str, order: Sequence[object]) -> list[_Hook]:
            methods = ((i, getattr(middleware, name, None)) for i, middleware in enumerate(order))
            return [
                (
                    i,
                    partial(method, spider=crawler.spider) if _needs_spider(method) else method,
                )
                for i, method in methods
                if method is not None
            ]

        self._on_request = hooks("process_request", middlewares)
        self._on_response = hooks("process_response", middlewares[::-1])
        self._on_exception = hooks("process_exception", middlewares[::-1])

    async def run(
        self, download: Callable[[Request], Awaitable[Response]], request: Request
    ) -> Response | Request:
        result: Any = None
        try:
            for _, hook in self._on_request:
                if (result := hook(request=request)) is not None and (
                    result := await _value(result, hook, True)
                ):
                    break
            else:
                result = await download(request)
        except Exception as error:
            result, _ = await self._recover(error, request, 0)
        next_place = 0
        for place, hook in self._on_response:
            if isinstance(result, Request):
                break
            if place >= next_place:
                try:
                    if (returned := hook(request=request, response=result)) is not result:
                        result = await _value(returned, hook, False)
                except _BadOutput:
                    raise
                except Exception as error:
                    result, next_place = await self._recover(error, request, place + 1)
        final: Response | Request = result
        return final

    async def _recover(self, error: Exception, request: Request, first: int) -> tuple[Any, int]:
        if not isinstance(error, CloseSpider):
            for place, hook in self._on_exception:
                if place >= first and (
                    result := await _value(hook(request=request, exception=error), hook, True)
                ):
                    return result, place + 1
        raise error


def _needs_spider(method: Callable[..., Any]) -> bool:
    spider = inspect.signature(method).parameters.get("spider")
    return spider is not None and spider.default is spider.empty


class _BadOutput(TypeError):
    pass


async def _value(result: Any, hook: Any, may_be_none: bool) -> Any:
    if hasattr(result, "__await__") and not isinstance(result, Request):
        result = await ensure_awaitable(result)
    if isinstance(result, Response | Request) or (may_be_none and result is None):
        return result
    name = getattr(hook, "func", hook).__qualname__
    raise _BadOutput(f"{name} must return a Response or a Request, got {type(result).__name__}")
