"""Running an event to its end, and leaving that end in the job: files, summary, outputs and annotations."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from bot.core.evidence import REVIEW_RULES, Verdict
from bot.core.result import Outcome, Result
from bot.github.endings import Ending, failure, with_advice
from bot.github.runner import Runner
from bot.github.trigger import Skip
from bot.run.outputs import write_outputs
from bot.run.report import render_report

MAX_ANNOTATIONS = 9  # A step shows ten of a kind.


@dataclass(frozen=True)
class Summed(Ending):
    """The ending of many runs, whose summary takes the place of a report."""

    summary: str = ""


class _JobLog(logging.Handler):
    """Retries and the like happen outside the run, whose `log.jsonl` therefore misses them."""

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self._runner = runner

    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).splitlines():
            self._runner.log(line)


def conclude(runner: Runner, mode: str, act: Callable[[], Ending]) -> int:
    """Returns the exit code."""
    logger, job_log = logging.getLogger("bot.github"), _JobLog(runner)
    logger.setLevel(logging.INFO)
    logger.addHandler(job_log)
    try:
        ending = act()
    except Skip:
        raise
    except (Exception, KeyboardInterrupt) as error:
        ending = Ending(failure(error))
    finally:
        logger.removeHandler(job_log)
    result = ending.result
    runner.summarise(ending.summary if isinstance(ending, Summed) else with_advice(render_report(result), ending.note))
    runner.set_outputs(result.outcome, result.verdict, result.pull_request)
    fails = result.outcome is Outcome.ERROR or (mode == "verify" and result.verdict is Verdict.FAILED)
    _annotate(runner, result, fails)
    write_outputs(result, runner.out, runner.secrets)
    return result.exit_code if fails else 0


def _annotate(runner: Runner, result: Result, fails: bool) -> None:
    headline = " ".join(filter(None, [f"{result.verdict or result.outcome}:", result.reason, result.pull_request]))
    if fails:
        runner.annotate("error", result.reason)
    else:
        runner.annotate("warning" if result.exit_code else "notice", headline)
    for finding in [finding for finding in result.proof.findings if finding.rule in REVIEW_RULES][:MAX_ANNOTATIONS]:
        runner.annotate("warning", finding.message, path=finding.path)
