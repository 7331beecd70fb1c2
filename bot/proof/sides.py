from bot.proof.roles import Role  # MOVED

__all__ = ["Role"]  # MOVED
