from bot.chores.maintenance import BUDGET_SPENT as SPENT  # MOVED
from bot.chores.maintenance import MaintenanceRun as MaintenanceRun  # MOVED
from bot.chores.maintenance import chosen_chores as chosen_chores  # MOVED

__all__ = ["SPENT", "MaintenanceRun", "chosen_chores"]  # MOVED
