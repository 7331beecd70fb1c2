from bot.git import ask_git as ask_git  # MOVED
from bot.github.clone import origin_repository as origin_repository  # MOVED
