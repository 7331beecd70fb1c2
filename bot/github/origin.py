from bot.github.clone import clone_of_origin as clone_of_origin  # MOVED
