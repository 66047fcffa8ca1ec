"""What a stage raises to tell the traversal how to go on.

::

    PluginError
      ExpansionNotReadyError      ends the run
      PartialExpansionError       skips a branch; ends the run at a root
      ChildListUnavailableError   skips a branch; ends the run at a root
      LeafUnavailableError        skips a leaf
      AssetDownloadError          ends the run
      SessionExpiredError         has the plugin log in again
"""

from ladon.networking.tracker import TRACKER


class PluginError(Exception):
    """The base of the errors that adapters raise on purpose."""


class ExpansionNotReadyError(PluginError):
    """The data does not exist yet, so the run should be tried later."""


class PartialExpansionError(PluginError):
    """Only some of a ref's children could be listed."""


class ChildListUnavailableError(PluginError):
    """None of a ref's children could be listed."""


class LeafUnavailableError(PluginError):
    """This leaf has no record for now. The other leaves are unaffected."""


class AssetDownloadError(PluginError):
    """A file that the crawl cannot do without did not arrive."""


class SessionExpiredError(PluginError):
    """The login no longer holds. The plugin's ``start_session`` is called, and the call redone."""


def unavailable_error() -> type[PluginError]:
    """The error by which the stage that is running says that it found no data."""
    tracker = TRACKER.get()
    in_sink = tracker is None or tracker.role == "consume"
    return LeafUnavailableError if in_sink else ChildListUnavailableError
