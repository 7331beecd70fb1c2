from bot.github.actions import ActionsJob as Runner  # MOVED

__all__ = ["Runner"]  # MOVED
