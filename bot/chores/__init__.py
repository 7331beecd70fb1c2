"""Scheduled maintenance: find the work that a repository needs, and do it. This package knows nothing of GitHub."""
