"""What the spider and its workers know of each other. The workers are a layer above."""

from collections.abc import Container
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from scrapy.crawler import Crawler
from scrapy.utils.misc import load_object

from ladon.engine.drivers import Driver
from ladon.engine.executor import StageExecutor
from ladon.engine.frontier import Limits
from ladon.engine.stages import Stages
from ladon.networking.addresses import FirstContact
from ladon_scrapy.spider.arguments import Arguments
from ladon_scrapy.spider.outputs import Outputs

_EXECUTOR = "ladon_scrapy.workers.driver.Workers"


class RunOfWorkers(Protocol):
    """``SpiderRun``, as far as the workers use it."""

    first_contact: FirstContact

    def abort(self, fatal: BaseException) -> None:
        """Stop without waiting for the calls under way, which will never end."""

    def followed_keys(self, level: int) -> Container[object]:
        """The keys of the refs that an expander's calls have followed so far."""


@dataclass(frozen=True)
class WorkerSetup:
    """All that it takes to have workers make a run's calls."""

    crawler: Crawler
    arguments: Arguments
    plugin: Any
    client: object
    stages: Stages
    driver: Driver
    outputs: Outputs
    run: RunOfWorkers


class RemoteExecutor(StageExecutor):
    """An executor that has other processes make some of the calls."""

    def widen(self, alone: Limits) -> tuple[Stages, Limits]:
        """The stages to run, and enough calls at once to keep every worker busy."""
        raise NotImplementedError


def start_workers(setup: WorkerSetup) -> AbstractAsyncContextManager[RemoteExecutor]:
    """The class is loaded by name, as Scrapy loads a component."""
    workers: AbstractAsyncContextManager[RemoteExecutor] = load_object(_EXECUTOR)(setup)
    return workers
