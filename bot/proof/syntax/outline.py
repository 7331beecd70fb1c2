"""Moved."""

from bot.syntax.outline import LOOSE_CODE as LOOSE_CODE  # noqa: F401, RUF100  # MOVED
from bot.syntax.outline import Step as Step  # noqa: F401, RUF100  # MOVED
from bot.syntax.outline import Unit as Unit  # noqa: F401, RUF100  # MOVED
from bot.syntax.outline import unit_of as unit_of  # noqa: F401, RUF100  # MOVED
