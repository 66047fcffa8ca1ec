"""The networking policy, as downloader middlewares that the spider and both clients share."""
