from bot.run.results import error_fields as error_fields  # MOVED
from bot.run.results import judgement_fields as judgement_fields  # MOVED
from bot.run.results import patch_fields as patch_fields  # MOVED
from bot.run.results import proof_commands as proof_commands  # MOVED
