"""Runs the tests with and without a patch, and says what that proves.

A proof compares four trees: `base`; `after`, with the whole patch; `before`, with only the patch's tests; and
`original`, with only its source. It starts at `Prover.prove`:

1. `suite` holds the runners and the base run. `executor` makes every run, in an environment from `builds`.
   Before that, `installing` chooses how to install what is missing, and `setup` runs the commands.
2. `split` divides the patch into tests and source by their `roles`, and builds the trees.
3. `runs` gathers the `evidence`, starting with `first_runs`. `after` runs the suite, in `batches` ordered by `nearness`
   if it is slow, and `merging` adds those up. `base`, `sway` and `impact` say which other tests must run. `clock` holds
   the time that is left, and `reach` names suites that did not run.
4. `static_checks`, `integrity` and `added_tests` add what only the patch's text shows.
5. `behaviour` tries the fixed tests on the trees from `stubs`. `checks` runs the project's build and linters.
6. `reruns` repeats the tests that decide the verdict, and adds a canary: a test that must fail.
7. `judge` turns the evidence into `lists`, `findings` and the verdict. `hollow` and `adequacy` only add remarks.

Before a model's patch is proven, `formatting` runs the project's formatters on it, with `touched_lines`.
"""

from bot.proof.clock import Clock
from bot.proof.prover import Prover
from bot.proof.trial import Trial

__all__ = ["Clock", "Prover", "Trial"]
