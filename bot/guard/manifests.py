from bot.languages.manifests import STARTER_TOOLS as STARTER_TOOLS  # MOVED
from bot.languages.manifests import dependencies as dependencies  # MOVED
from bot.languages.manifests import is_manifest as is_manifest  # MOVED
from bot.languages.manifests import normal_name as normal_name  # MOVED
