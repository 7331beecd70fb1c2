from collections.abc import Callable, Collection  # MOVED: this whole file. Use RunLog as bot/run/verify.py does.
from pathlib import Path

from bot.agent.work import State
from bot.core.result import Result
from bot.run.job import Job
from bot.run.outputs import RunLog
from bot.run.results import error_result


class Journal(RunLog):
    state: Callable[[], State]

    def report(self, message: str) -> None:
        self.enter(self.state())
        super().report(message)


def journalled(job: Job, work: Callable[[Journal], Result], spare: Collection[Path | None] = ()) -> Result:
    run_log = Journal(job)
    try:
        with run_log.recording(spare):
            result = work(run_log)
    except (Exception, KeyboardInterrupt) as error:
        result = error_result(error)
    return run_log.finish(result)
