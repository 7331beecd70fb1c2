from bot.github.client.transport import Transport as Transport  # MOVED
