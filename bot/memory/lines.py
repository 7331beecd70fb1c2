from bot.memory import LinesStore as LinesStore  # MOVED
