from bot.chores.context import ChoreContext
from bot.core.result import Result


def without_luck(result: Result, context: ChoreContext) -> Result:  # MOVED: `prove_change` does this.
    return result
