"""Importing the openai library in a quarter of the time."""

import sys
import threading
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

# Each imports hundreds of classes for replies. Miracle reads replies as plain JSON.
_UNUSED = ("openai.types", "openai.types.responses")
_lock = threading.Lock()


def load_sdk() -> None:
    """Call this before `import openai`. The library stays whole: what is put off is loaded when it is asked for."""
    with _lock:
        if "openai" in sys.modules or not (library := PathFinder.find_spec("openai")) or not library.origin:
            return
        for name in _UNUSED:
            _put_off(name, Path(library.origin).parent.joinpath(*name.split(".")[1:-1]))
        try:
            import_module("openai")
        except ImportError:  # A later version may depend on the usual order.
            for name in [name for name in list(sys.modules) if name.startswith("openai.")]:
                del sys.modules[name]


def _put_off(name: str, folder: Path) -> None:
    """The package's modules can be imported, but its `__init__` runs only once one of its names is needed."""
    spec = PathFinder.find_spec(name, [str(folder)])
    if not spec or not (loader := spec.loader):
        return
    package = sys.modules[name] = module_from_spec(spec)

    def load(attribute: str) -> object:
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = load
    parent, _, child = name.rpartition(".")
    if parent in sys.modules:
        setattr(sys.modules[parent], child, package)
