"""Lessons from earlier runs: where they are kept, and which of them fit a task or a failure."""

from bot.memory.memory import Memory
from bot.memory.opening import local_memory, open_memory
from bot.memory.protocol import MemoryStore

__all__ = ["Memory", "MemoryStore", "local_memory", "open_memory"]
