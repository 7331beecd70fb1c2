"""Finds code that detects the tests that run it, or tampers with them. Each language lists its own signs. Pure."""

import re
from collections.abc import Iterator, Sequence

from bot.core.evidence import Finding
from bot.languages import LANGUAGES, language_of
from bot.proof.roles import Role
from bot.proof.split import Edit
from bot.syntax import Syntax, Tampering
from bot.syntax.outline import quote

_SCRIPT_PATHS = re.compile(r"^(docs?|examples?|scripts?|tools|benchmarks?|\.\w+)/|\.config\.\w+$|(^|/)\.[^/]+$")


def find_tampering(
    edits: Sequence[Edit], rule: str, *, in_tests: bool = False, is_test_tool: bool = False
) -> Iterator[Finding]:
    """Yield at most one finding for each file. `is_test_tool` says that the whole project is a tool for testing."""
    for language in LANGUAGES:
        syntax = language.syntax
        signs = syntax.test_tampering if in_tests else syntax.source_tampering
        signs = [sign for sign in signs if not (is_test_tool and sign.usual_in_test_tools)]
        own = [edit for edit in edits if signs and language_of(edit.path) is language]
        for path, does in _new_signs(own, syntax, signs).items():
            yield Finding(rule=rule, path=path, message=f"`{path}` now {does}.")


def _new_signs(edits: Sequence[Edit], syntax: Syntax, signs: Sequence[Tampering]) -> dict[str, str]:
    """Say what each file does. A sign counts only if the whole patch adds more of it, so moved code is not blamed."""
    code = {edit.path: [syntax.bare_code(edit.path, text) for text in edit.texts] for edit in edits}
    tools = {edit.path for edit in edits if edit.role is Role.SOURCE and syntax.is_test_tool(edit.path, edit.texts[0])}
    found: dict[str, str] = {}
    for sign in signs:
        hits = [
            (path, sign.found_in(old), sign.found_in(new))
            for path, (old, new) in code.items()
            if not (sign.usual_in_test_tools and path in tools)
        ]
        if sum(len(new) - len(old) for _, old, new in hits) <= 0:
            continue
        for path, old, new in hits:
            if len(new) > len(old):
                example = next((text for text in new if text not in old), new[-1])
                found.setdefault(path, f"{sign.does}: {quote(example)}")
    return found


def is_project_script(path: str) -> bool:
    """Whether this is a build script, an example or the like. These may mention the test runner."""
    own = language_of(path).syntax.script_paths
    return bool(_SCRIPT_PATHS.search(path) or (own and re.search(own, path)))


def is_same_code(path: str, old: str, new: str) -> bool:
    """Whether two versions differ only in comments and layout."""
    syntax = language_of(path).syntax
    return syntax.bare_code(path, old) == syntax.bare_code(path, new)
