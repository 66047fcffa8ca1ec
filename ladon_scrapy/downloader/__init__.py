"""From a client call to a download: the bridge, pacing, and the embedded engine."""
