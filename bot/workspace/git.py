from bot.git import GitError as GitError  # MOVED
