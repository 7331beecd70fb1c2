from bot.chores.finding import prove_change as prove_change  # MOVED
