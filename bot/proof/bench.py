from bot.proof.executor import MOST_NAMED  # MOVED

__all__ = ["MOST_NAMED"]  # MOVED
