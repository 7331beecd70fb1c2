"""Imported at each start of the sample projects' Python, where a process lives for a fraction of a second.

Looking for garbage took two fifths of such a life. The plugins left out serve none of these projects.
"""

import atexit
import gc
import os

UNUSED = "faulthandler legacypath pastebin setuponly setupplan threadexception unraisableexception"

gc.disable()
atexit.register(gc.freeze)
os.environ.setdefault("PYTEST_ADDOPTS", " ".join(f"-p no:{plugin}" for plugin in UNUSED.split()))
