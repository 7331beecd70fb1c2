from bot.github.handlers.chores import on_schedule as on_schedule  # MOVED
