from bot.suites.execution import walk as walk  # MOVED
