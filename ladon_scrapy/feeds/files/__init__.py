"""Feeds in files, local or remote."""
