from bot.memory import origin_of as origin_of  # MOVED
