import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = (ROOT / ".tools").resolve()
# The environment that the sample projects find on PATH: pip and pytest, with no plugin. `make tools` builds it.
SAMPLE_PYTHON = TOOLS / "python" if (TOOLS / "python/.done").exists() else Path(sys.prefix)
# For `sandbox.env`. The sample programs run once, for milliseconds, so tuning them for a long life is waste.
QUICK_TOOLS = [
    "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
    " -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
    *("GOGC=400", "GOFLAGS=-vet=off"),
    *("CARGO_INCREMENTAL=0", "CARGO_PROFILE_DEV_DEBUG=0", "RUSTFLAGS=-Cprefer-dynamic"),
]


def require(*programs):
    """Skip the test, naming the first of these programs that is missing."""
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"the program `{program}` is not installed")


def require_wheels():
    """The folder from which pip can install Miracle's dependencies offline."""
    if not (TOOLS / "wheels/.done").exists():
        pytest.skip("needs .tools/wheels, which `make tools` downloads")
    return TOOLS / "wheels"


def path_with(*folders):
    return os.pathsep.join([*map(str, folders), os.environ["PATH"]])
