"""Where the repository's code runs."""
