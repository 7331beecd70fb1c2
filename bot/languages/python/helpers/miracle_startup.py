"""Python loads this as `sitecustomize`, which also reaches a Django runner that a script starts as its child."""

import importlib
import os
import sys
from pathlib import Path

if "MIRACLE_DJANGO" in os.environ:
    importlib.import_module("miracle_django")

# Load the module that this one hides, if there is one.
sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
this = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ImportError:
    sys.modules[__name__] = this
