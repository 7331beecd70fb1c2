from bot.github.storage import LESSONS_FILE as LESSONS_FILE  # MOVED
from bot.github.storage import LESSONS_REF as LESSONS_REF  # MOVED
from bot.github.storage import RefStore as RefStore  # MOVED
