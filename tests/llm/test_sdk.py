"""The quick import of the openai library. Each case needs a process that has not imported it yet."""

import subprocess
import sys

import pytest

from tests.support.projects import write_files


def printed(code, folder=None):
    start = "import sys; from bot.llm.sdk import load_sdk; load_sdk(); import openai; "
    return subprocess.run([sys.executable, "-c", start + code], cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.slow
def test_classes_for_replies_are_loaded_only_when_they_are_asked_for():
    is_loaded = "print('openai.types.responses.response' in sys.modules); "
    use = "print(openai.types.Model.__name__, openai.types.responses.Response.__name__); "

    assert printed(is_loaded + use + is_loaded) == "False\nModel Response\nTrue\n"


def test_a_version_that_needs_the_usual_order_of_imports_gets_it(tmp_path):
    files = {
        "openai/__init__.py": "from .types.second import SECOND",
        "openai/types/__init__.py": "from .first import FIRST\nfrom .second import SECOND",
        "openai/types/first.py": "FIRST = 1",
        "openai/types/second.py": "from . import FIRST\nSECOND = FIRST + 1",
    }
    write_files(tmp_path, files)

    assert printed("print(openai.SECOND)", tmp_path) == "2\n"
