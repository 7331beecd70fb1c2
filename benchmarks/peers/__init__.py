"""Miracle beside mini-swe-agent and aider."""
