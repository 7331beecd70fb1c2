from bot.chores.maintenance import SharedBudget as SharedBudget  # MOVED
