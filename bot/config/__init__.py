"""Settings and plans, and reading them from the files that people type."""
