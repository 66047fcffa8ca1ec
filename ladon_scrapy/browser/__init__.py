"""Rendering: a Chromium with no network of its own, whose requests the client makes."""
