from bot.proof.evidence import ObservedRun as Observed  # MOVED

__all__ = ["Observed"]  # MOVED
