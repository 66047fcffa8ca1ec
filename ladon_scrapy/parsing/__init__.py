"""Pages and sitemaps, for adapters."""
