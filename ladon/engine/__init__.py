"""The one traversal behind every runner, the spider, the dry pass and jobs."""
