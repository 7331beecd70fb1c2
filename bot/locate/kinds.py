from bot.locate.files import Kind as Kind  # MOVED
from bot.locate.files import is_code as is_code  # MOVED
from bot.locate.files import kind_of as kind_of  # MOVED
