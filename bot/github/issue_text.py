from bot.github.task import fetch_issue_text as fetch_issue_text  # MOVED
