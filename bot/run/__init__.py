"""One task from start to result."""
