from bot.core.risk import Assessment as Assessment  # MOVED
from bot.core.risk import Concern as Concern  # MOVED
from bot.core.risk import Risk as Risk  # MOVED
from bot.core.risk import gravest as gravest  # MOVED
from bot.core.risk import weigh as weigh  # MOVED
