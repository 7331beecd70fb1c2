from bot.memory import failure_cue as failure_cue  # MOVED
