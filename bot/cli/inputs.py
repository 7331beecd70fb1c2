from bot.cli.arguments import read_input as read_input  # MOVED
