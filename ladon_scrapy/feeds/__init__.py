"""Feeds that hold each record whole, stay valid when added to, and say when they fail."""
