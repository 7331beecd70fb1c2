from bot.llm.endpoint import cost_of as cost_of  # MOVED
