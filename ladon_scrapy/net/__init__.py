"""From a client call to the wire and back: the bridge, the downloader and the HTTP handler."""
