"""Durable jobs: a SQLite journal that the spider and the library's runners share."""
