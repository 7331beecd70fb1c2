"""Upkeep that nobody asked for today: finding what a repository needs, and meeting it. It knows nothing of GitHub."""
