from bot.chores.maintenance import NO_CHORES as NO_CHORES  # MOVED
from bot.chores.maintenance import PullCounts as Tally  # MOVED
from bot.chores.maintenance import overall as overall  # MOVED
from bot.chores.maintenance import summarise as summarise  # MOVED

__all__ = ["NO_CHORES", "Tally", "overall", "summarise"]  # MOVED
