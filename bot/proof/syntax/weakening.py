"""Moved."""

from bot.syntax.weakening import first_lost_line as first_lost_line  # noqa: F401, RUF100  # MOVED
from bot.syntax.weakening import is_emptied as is_emptied  # noqa: F401, RUF100  # MOVED
from bot.syntax.weakening import loss as loss  # noqa: F401, RUF100  # MOVED
