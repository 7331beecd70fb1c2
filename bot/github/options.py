from bot.github.actions import ActionInputs as Options  # MOVED

__all__ = ["Options"]  # MOVED
