"""Runs the tests before and after a patch, and says what that proves.

One proof, in order, starting at `Prover.prove`:

1. `baseline` knows the base's runner and its run. `bench` makes every run, in an environment from `builds`.
2. `split` parts the patch by `sides` into tests and source, and builds the before and original trees.
3. `hearing` makes the other runs, and gathers them as `observed.Evidence`.
4. `reading` adds what only the patch's text shows, with the help of `tricks` and the `syntax` package.
5. `confirm` repeats the deciding tests, and plants one that must fail.
6. `lists` and `judge` turn the evidence into the verdict. `strength` only adds remarks to it.
"""

from bot.proof.prover import Prover
from bot.proof.trial import Trial

__all__ = ["Prover", "Trial"]
