"""Risk levels for commands and patches."""
