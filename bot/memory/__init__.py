"""Lessons from earlier runs: where they are kept, and which of them fit a task or a failure."""

from bot.memory.lessons import make_lesson, own_words
from bot.memory.memory import Memory, local_memory, open_memory, origin_of
from bot.memory.ranking import failure_cue, has_faded
from bot.memory.stores import LinesStore, MemoryStore

__all__ = [
    "LinesStore",
    "Memory",
    "MemoryStore",
    "failure_cue",
    "has_faded",
    "local_memory",
    "make_lesson",
    "open_memory",
    "origin_of",
    "own_words",
]
