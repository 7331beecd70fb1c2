from bot.chores.dispatch import RECORD_FILE as RECORD  # MOVED
from bot.chores.dispatch import ChoreAttempt as ChoreAttempt  # MOVED
from bot.chores.dispatch import ChoreRecord as Record  # MOVED
from bot.chores.dispatch import DueChore as DueChore  # MOVED
from bot.chores.dispatch import find_work as look  # MOVED
from bot.chores.dispatch import is_worth_remembering as is_worth_remembering  # MOVED

__all__ = ["RECORD", "ChoreAttempt", "DueChore", "Record", "is_worth_remembering", "look"]  # MOVED
