from bot.proof.reruns import REPEATS  # MOVED

__all__ = ["REPEATS"]  # MOVED
