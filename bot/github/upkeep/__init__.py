"""Chores on GitHub: their pull requests, the backlog, and the job matrix that spreads it over runners."""
