"""Moved."""

from bot.locate.blocks import definitions as definitions  # noqa: F401, RUF100  # MOVED
