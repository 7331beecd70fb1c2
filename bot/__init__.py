"""Miracle. These modules are internal: the action, the command and the files it writes are the public surface."""

__version__ = "1.0.0"  # Also in pyproject.toml. The action installs a copy, which has no metadata to ask.
