"""Points out changes that can make a test pass without fixing anything. They may be right, so no verdict changes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from bot.core.evidence import Finding
from bot.languages import is_code, language_of, layout_of
from bot.proof.revision import outline_file
from bot.proof.roles import Role
from bot.proof.split import FileEdit, as_text
from bot.suites import Case
from bot.syntax.outline import quote, unit_of
from bot.workspace import Tree, Workspace

_STRING = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`$\n]*`""")
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")
_INDEX = re.compile(r"(?<=[\w)\]])\[\d+\]|(len\(\w+\)|\.length|\.len\(\)|\.size(\(\))?) *===? *\d+")
_COMPARES = re.compile(r"==|[eE]quals?\(|\bcase\b|\bif\b.* in ")
_BRANCH = re.compile(
    r"return (?P<first>.+?) if (?P<later>.+?)( else .*)?$"
    r"|(?P<condition>.+?)(\breturn\b| \? |\{\s*(return\b)?|:\s*\w+ = )(?P<result>.+?)( : .*|\}.*|;.*)?$",
    re.MULTILINE,
)
_PLAIN_WORDS = re.compile(r"(?i)\b(true|false|none|nil|null|ok|some|vec|to_string|into)\b")
_MOST_TESTS_READ = 50
_USUAL_VALUES = {"0", "1", "-1"}


def code_of(workspace: Workspace, tree: Tree, tests: Sequence[Case]) -> list[str]:
    tests = tests[:_MOST_TESTS_READ]
    files = workspace.read_many(tree, {test.file for test in tests if test.file})
    outlines = {path: outline_file(path, Role.TEST, as_text(content), ()) or {} for path, content in files}
    units = (unit_of(test.id, outlines.get(test.file or "", {}).values()) for test in tests)
    return [unit.source for unit in units if unit]


def hollow_changes(sources: Sequence[FileEdit], tests: Sequence[str]) -> Iterator[Finding]:
    """`tests` is the code of each test that the patch fixes."""
    code = [edit for edit in sources if is_code(edit.path)]
    values = [_values(test) for test in tests]
    for edit in code:
        if case := next(_special_cases(edit, values), None):
            message = f"`{edit.path}` now gives a test's own input its expected answer: {quote(case)}."
            yield Finding(rule="special_case", path=edit.path, message=message)
    swallowed = {
        edit.path: [layout_of(edit.path).swallows_error, *(_bare(edit.path, text) for text in edit.texts)]
        for edit in code
    }
    for path, found in _added(swallowed):
        yield Finding(rule="swallowed_error", path=path, message=f"`{path}` now ignores an error: {quote(found)}.")
    for path, found in _added({edit.path: [layout_of(edit.path).suppresses_check, *edit.texts] for edit in code}):
        yield Finding(rule="suppressed_check", path=path, message=f"`{path}` now silences a check: {quote(found)}.")


def _bare(path: str, text: str) -> str:
    return language_of(path).syntax.bare_code(path, text)


def _added(files: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    """Given a pattern, an old text and a new one for each file, yield one new match. Moved code is not new."""
    found = {
        path: [Counter(match[0] for match in re.finditer(pattern, text)) for text in texts]
        for path, (pattern, *texts) in files.items()
    }
    if sum(new.total() - old.total() for old, new in found.values()) > 0:
        yield from ((path, next(iter(new - old))) for path, (old, new) in found.items() if new.total() > old.total())


def _special_cases(edit: FileEdit, tests: Sequence[set[str]]) -> Iterator[str]:
    """New branches that compare with one test's values, and answer with a constant from the same test."""
    old, lines = {line.strip() for line in edit.texts[0].split("\n")}, edit.texts[1].split("\n")
    for index, line in enumerate(lines):
        if line.strip() in old or not _COMPARES.search(line):
            continue
        following = "".join(lines[index + 1 : index + 2]).strip()
        code = f"{line.strip()} {following}" if line.rstrip().endswith((":", "{", ")")) else line.strip()
        if not (branch := _BRANCH.match(code[:500])):
            continue
        given, result = (
            _values(_INDEX.sub("", branch["condition"] or branch["later"])),
            branch["first"] or branch["result"],
        )
        is_constant = not re.search(r"[^\W\d]", _PLAIN_WORDS.sub("", _STRING.sub("", result)))
        if is_constant and given - _USUAL_VALUES and any(given | _values(result) <= test for test in tests):
            yield code


def _values(code: str) -> set[str]:
    """The numbers, and the words in strings."""
    words = (word for string in _STRING.findall(code) for word in re.findall(r"[^\W\d]+", string))
    return {*_NUMBER.findall(code), *words}
