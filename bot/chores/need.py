from bot.chores.finding import DECLINED as CLOSED  # MOVED
from bot.chores.finding import NothingToDo as NothingToDo  # MOVED
from bot.chores.finding import changed_lines as changed_lines  # MOVED

__all__ = ["CLOSED", "NothingToDo", "changed_lines"]  # MOVED
