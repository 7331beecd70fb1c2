import shutil

import pytest


def require(*programs):
    """Skip the test, naming the first of these programs that is missing."""
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"the program `{program}` is not installed")
