from bot.memory.lessons import has_faded as has_faded  # MOVED
