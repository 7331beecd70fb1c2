"""Builds two trees that tell whether a test shows a change of behaviour.

In the *stub* tree, the names that the patch adds exist and do nothing. In the *trap* tree, each function that the
patch changes ends the process. A test that passes in either does not depend on what the new code does.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from bot.languages import is_code, language_of
from bot.proof.integrity import sources_of
from bot.proof.split import Split, as_text
from bot.syntax.base import UNREADABLE
from bot.syntax.definitions import Definition, Scope, spliced
from bot.workspace import Tree, Workspace
from bot.workspace.encodings import encoded_like

_WORD = re.compile(r"[\w$]+|\*")
_VISIBILITY = re.compile(r"((export|default|pub(\(\w+\))?|public|protected|private) +)*")
_PASSES_NAMES_ON = re.compile(r"export|pub |__all__|package |mod |.*\*")
_PLAIN_VALUE = re.compile(r"""-?[\d._]+|(?i:true|false)|(["'])[\w .-]*\1""")
_PAPERWORK = re.compile(
    r"(^|/)(README|CHANGE|NEWS|HISTORY|AUTHORS|CONTRIBUT)|(^|/)\.?(docs?|change\w*)/", re.IGNORECASE
)

Edit = tuple[range, str]
IsKnown = Callable[[Scope, str], bool]  # Whether the base already uses this word along with this function.


@dataclass(frozen=True)
class SourceFile:
    path: str
    text: str

    @cached_property
    def definitions(self) -> list[Definition]:
        return language_of(self.path).syntax.definitions(self.path, self.text)

    @cached_property
    def by_name(self) -> dict[Scope, Definition]:
        return {each.names: each for each in self.definitions}

    def part(self, place: range) -> str:
        return self.text[place.start : place.stop]

    def bare(self, edits: Sequence[Edit] = ()) -> str:
        return language_of(self.path).syntax.bare_code(self.path, spliced(self.text, edits))


def stub_tree(workspace: Workspace, split: Split) -> Tree | None:
    """The before tree, with the new names. None if the patch adds none."""
    before, after = split.trees["before"], split.trees["after"]
    edits = [edit for edit in split.sources if is_code(edit.path)]
    old_code, new_code = (_squeezed("".join(edit.texts[side] for edit in edits)) for side in (0, 1))
    files: dict[str, bytes | None] = {}
    base = sources_of(workspace, split.trees["base"])

    def is_known(function: Scope, word: str) -> bool:
        return any(map(is_code, base.mentioning(function) & base.mentioning([word])))

    for path in (edit.path for edit in edits if edit.new is not None):
        content, patched = workspace.read(before, path), workspace.read(after, path) or b""
        old, new = SourceFile(path, as_text(content)), SourceFile(path, as_text(patched))
        with suppress(*UNREADABLE):
            text = with_stubs(old, new, old_code, new_code, is_known)
            if content is None or text != old.text:
                files[path] = encoded_like(content if content and not content.isascii() else patched, text)
    return workspace.compose(before, files) if files else None


def with_stubs(
    old: SourceFile, new: SourceFile, old_code: str = "", new_code: str = "", is_known: IsKnown = lambda *_: False
) -> str:
    """The old text, with the names that only the new one has.

    Code that the patch only moves keeps its body, since it is not new. A plain constant does nothing, and stays too.
    `old_code` and `new_code` are all changed source files, `_squeezed`.
    """
    syntax = language_of(new.path).syntax
    places = {} if syntax.inline_tests_are_optional else syntax.find_inline_tests(new.text)
    tests = [place for each in places.values() for place in each]

    def is_kept(definition: Definition) -> bool:
        code = _squeezed(new.part(definition.body))
        is_moved = len(code) > 1 and 0 < new_code.count(code) <= old_code.count(code)
        is_constant = definition.kind == "value" and len(definition.names) == 1 and _PLAIN_VALUE.fullmatch(code)
        return is_moved or bool(is_constant) or any(start <= definition.body.start < end for start, end in tests)

    emptied = [(each.body, each.empty) for each in new.definitions if each.body and not is_kept(each)]
    stubs = list(_stubs(old, new, emptied))
    edits = [*_imports(old, new, "".join(text for _, text in stubs)), *stubs, *_made_visible(old, new)]
    return spliced(old.text, [*edits, *_new_parameters(old, new, is_known)])


def _stubs(old: SourceFile, new: SourceFile, emptied: Sequence[Edit]) -> Iterator[Edit]:
    """Each goes before the next definition that the old file has too, or else at the end of its container."""
    emptied = sorted(emptied, key=lambda edit: edit[0].start)
    starts = [at.start for at, _ in emptied]
    for added, next_old in zip(new.definitions, _next_in_both(old, new), strict=True):
        scope, span = added.names[:-1], added.span
        container = old.by_name.get(scope)
        if added.kind == "import" or added.names in old.by_name or (scope and not container):
            continue
        if container and container.kind != "container":
            continue
        place = next_old.span.start if next_old else container.body.start if container else len(old.text)
        own = emptied[bisect_left(starts, span.start) : bisect_left(starts, span.stop)]
        inside = ((range(at.start - span.start, at.stop - span.start), text) for at, text in own)
        yield range(place, place), f"\n{spliced(new.part(span), inside)}{added.separator}"


def _next_in_both(old: SourceFile, new: SourceFile) -> list[Definition | None]:
    """For each definition of the new file, the next one of its scope that the old file has too."""
    nearest: dict[Scope, Definition] = {}
    found = []
    for each in reversed(new.definitions):
        if (was := old.by_name.get(each.names)) and was.kind != "import":
            nearest[each.names[:-1]] = was
        found.append(nearest.get(each.names[:-1]))
    return found[::-1]


def _imports(old: SourceFile, new: SourceFile, stubs: str) -> Iterator[Edit]:
    """The imports that the stubs need, and those that bring in a new name. Never one that replaces an old name."""
    known = [each for each in old.definitions if each.kind == "import" and len(each.names) == 1]
    gone = [each for each in known if each.names not in new.by_name]
    taken = {each.names[0] for each in old.definitions} | {_words(each)[-1] for each in gone}
    end = known[-1].span.stop if known else 0
    for added in (each for each in new.definitions if each.kind == "import" and len(each.names) == 1):
        words, code = _words(added), new.part(added.span) or added.names[0]
        if added.names in old.by_name:
            continue
        if shorter := next((each for each in gone if each.span and set(_words(each)) < set(words)), None):
            gone.remove(shorter)
            yield shorter.span, code
        elif words[-1] not in taken and _is_wanted(added, new, stubs):
            yield range(end, end), f"\n{code}\n"


def _is_wanted(added: Definition, new: SourceFile, stubs: str) -> bool:
    """Whether the stubs use an import, or the file only passes its names on. One for a side effect names nothing."""
    if _PASSES_NAMES_ON.match(added.names[0]) or not set(_words(added)[1:]).isdisjoint(_WORD.findall(stubs)):
        return True
    return "from" in _words(added)


def _made_visible(old: SourceFile, new: SourceFile) -> Iterator[Edit]:
    """An old function that is now exported is a new name too."""
    for definition in old.definitions:
        if definition.kind != "import" and (now := new.by_name.get(definition.names)):
            was, wanted = _VISIBILITY.match(old.part(definition.span)), _VISIBILITY.match(new.part(now.span))
            if was and wanted and wanted[0] not in ("", was[0]):
                yield range(definition.span.start, definition.span.start + was.end()), wanted[0]


def _new_parameters(old: SourceFile, new: SourceFile, is_known: IsKnown) -> Iterator[Edit]:
    """A parameter is a new name too. If old code already passes or reads it, accepting it is the fix."""
    for was in (each for each in old.definitions if each.parameters):
        if not (now := new.by_name.get(was.names)):
            continue
        before, after = _listed(was.parameter_list(old.text)), _listed(now.parameter_list(new.text))
        added = [name for each in after - before for name in re.findall(r"[\w$]+", each)[:1]]
        if added and before < after and not any(is_known(was.names, name) for name in added):
            yield was.parameters, new.part(now.parameters)


def _listed(parameters: str) -> set[str]:
    """Split at the commas that are in no string and no further bracket."""
    items, depth = [""], 0
    for token in re.findall(r"""(?s)"[^"]*"|'[^']*'|.""", parameters):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and not depth:
            items.append("")
        else:
            items[-1] += token
    return set(map(_squeezed, items)) - {""}


def trap_tree(workspace: Workspace, split: Split) -> Tree | None:
    """The after tree, with traps. None if the patch changes more than comments and the bodies of functions."""
    edits = [edit for edit in split.sources if is_code(edit.path) or not _PAPERWORK.search(edit.path)]
    files: dict[str, bytes | None] = {}
    for edit in edits:
        old, new = (as_text(workspace.read(split.trees[name], edit.path)) for name in ("before", "after"))
        try:
            text = with_traps(SourceFile(edit.path, old), SourceFile(edit.path, new))
        except UNREADABLE:
            return None
        if text is None:
            return None
        if text != new:
            files[edit.path] = encoded_like(edit.new or b"", text)
    return workspace.compose(split.trees["after"], files) if edits else None


def with_traps(old: SourceFile, new: SourceFile) -> str | None:
    """The new text, with a trap in each changed function. The rest stays, for a test that only reads it."""
    outlines = (file.bare([(each.body, each.empty) for each in _functions(file)]) for file in (old, new))
    if not new.definitions or len(set(outlines)) > 1 or len(_functions(old)) != len(_functions(new)):
        return None
    if old.bare() == new.bare():
        return new.text
    pairs = zip(_functions(old), _functions(new), strict=True)
    changed = (now for was, now in pairs if old.part(was.body) != new.part(now.body))
    return spliced(new.text, [(range(each.body.start, each.body.start), each.trap) for each in changed])


def _functions(file: SourceFile) -> list[Definition]:
    return [each for each in file.definitions if each.kind == "function" and each.trap]


def _words(definition: Definition) -> list[str]:
    return _WORD.findall(definition.names[-1]) or [""]


def _squeezed(code: str) -> str:
    """Without what changes when an expression becomes a function of its own."""
    return re.sub(r"\breturn\b|[\s;]", "", code)
