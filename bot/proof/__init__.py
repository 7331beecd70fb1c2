"""Runs the tests with and without a patch, and says what that proves.

A proof compares four trees: `base`; `after`, with the whole patch; `before`, with only the patch's tests; and
`original`, with only its source. It starts at `Prover.prove`:

1. `suite` holds the runner and the base run. `executor` makes every run, in an environment from `builds`.
2. `split` divides the patch into tests and source by their `roles`, and builds the trees.
3. `runs` makes the runs that `impact` calls for, and gathers them as `evidence`.
4. `static_checks` adds what only the patch's text shows.
5. `reruns` repeats the tests that decide the verdict, and adds a canary: a test that must fail.
6. `judge` turns the evidence into the verdict. `adequacy` only adds remarks.
"""

from bot.proof.prover import Prover, Trial

__all__ = ["Prover", "Trial"]
