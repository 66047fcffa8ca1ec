"""What an adapter is made of."""

from ladon.plugins.async_protocol import AsyncCrawlPlugin, AsyncExpander, AsyncSink, AsyncSource
from ladon.plugins.combinators import AllOf, AnyOf, Not
from ladon.plugins.errors import (
    AssetDownloadError,
    ChildListUnavailableError,
    ExpansionNotReadyError,
    LeafUnavailableError,
    PartialExpansionError,
    PluginError,
    SessionExpiredError,
)
from ladon.plugins.models import Expansion, Ref
from ladon.plugins.protocol import CrawlPlugin, Expander, Sink, Source
from ladon.plugins.resolution import AsyncMultiSourceSink, FetchPredicate, MultiSourceSink, Verdict

__all__ = [
    "AllOf",
    "AnyOf",
    "AssetDownloadError",
    "AsyncCrawlPlugin",
    "AsyncExpander",
    "AsyncMultiSourceSink",
    "AsyncSink",
    "AsyncSource",
    "ChildListUnavailableError",
    "CrawlPlugin",
    "Expander",
    "Expansion",
    "ExpansionNotReadyError",
    "FetchPredicate",
    "LeafUnavailableError",
    "MultiSourceSink",
    "Not",
    "PartialExpansionError",
    "PluginError",
    "Ref",
    "SessionExpiredError",
    "Sink",
    "Source",
    "Verdict",
]
