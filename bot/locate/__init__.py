"""Finds the code that an issue is about, with no model."""

from bot.locate.briefing import brief
from bot.locate.files import checkout_files, readable_files
from bot.locate.ranking import Ranked, rank_files

__all__ = ["Ranked", "brief", "checkout_files", "rank_files", "readable_files"]
