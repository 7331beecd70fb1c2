"""Ranking the files that an issue is about, with no model."""
