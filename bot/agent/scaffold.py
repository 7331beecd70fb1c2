"""Writes the manifest and `.gitignore` of a new project, to fit the model's code. The model's own files win."""

import posixpath
import re
from collections.abc import Collection
from shlex import quote

from bot.agent import calls
from bot.agent.work import RunContext, Work
from bot.core.errors import SetupError
from bot.core.rendering import render
from bot.core.text import one_line
from bot.languages.ecosystem import Scaffold
from bot.languages.manifests import SCAFFOLDS
from bot.proof.split import as_text
from bot.workspace import read_inside

INIT_SECONDS = 60
LARGEST_MANIFEST = 100_000
_USABLE_NAME = re.compile(r"(?!(tests?|src|main|std|core|build|examples)$)[a-z]\w*")
_OWN_INIT = re.compile(rf"\b({'|'.join(each.init_tools for each in SCAFFOLDS)})( +[-+]\S+)* +(init|new)\b")
# Files that belong in the patch even if a command made them. In an empty repository they would look like scratch.
_PROJECT_FILE = re.compile("|".join([r"\.gitignore", *(each.project_paths for each in SCAFFOLDS)]))


def describe_tests(context: RunContext) -> str:
    """Tell the model how the tests are run. In an empty repository, tell it how they will be."""
    if not _is_new(context):
        return context.prover.describe()
    advice = {each.title: each.advice.format(name=_name(context)) for each in SCAFFOLDS}
    return render("scaffolds/advice.md", advice=advice, test=context.settings.test)


def arrange(context: RunContext, work: Work, call: calls.Call) -> None:
    """Bring the scaffold up to date for a call that may need it. Raises `SetupError` if a toolchain is missing."""
    writes_whole_file = isinstance(call, calls.Write) and not call.append
    if writes_whole_file or not _is_new(context):
        return
    working_copy = context.working_copy
    ours = {path for path, text in work.scaffold.items() if working_copy.read(path) == text.encode()} - work.written
    own = set(context.workspace.paths(working_copy.snapshot())) - ours
    wanted = {path: text for path, text in _wanted(context, work, call, own).items() if path not in own | work.written}
    for path in ours - wanted.keys():
        working_copy.delete(path)
    for path, text in wanted.items():
        working_copy.write(path, text.encode())
    if added := wanted.keys() - ours:
        context.report(f"Scaffolded {', '.join(sorted(added))}")
    work.scaffold = wanted
    work.planned |= wanted.keys() | {path for path in own - work.written if _PROJECT_FILE.fullmatch(path)}


def _is_new(context: RunContext) -> bool:
    return context.prover.base_is_empty and context.start == context.base


def _wanted(context: RunContext, work: Work, call: calls.Call, own: Collection[str]) -> dict[str, str]:
    """The files that the scaffold should have before this call. `own` are the files that it did not write."""
    own = [path for path in own if not path.startswith((".", "scratch/"))]
    has_program = _language_of([path for path in own if not context.prover.is_test_side(path)])
    if isinstance(call, calls.GiveUp) or (isinstance(call, calls.SubmitFix) and not has_program):
        return {}
    if isinstance(call, calls.Run) and _OWN_INIT.search(call.command):
        return {}  # The tool would refuse to replace our manifest.
    written = _language_of(own)
    asked_for = (each for each in SCAFFOLDS if re.search(rf"\b({each.mention})\b", context.task))
    language = written or _language_of(work.planned) or next(asked_for, None)
    if language and _is_installed(context, language):
        return _files(context, language, own)
    if written:
        raise SetupError(
            f"The new project is in {written.title}, but the sandbox has no `{written.programs[0]}`. "
            "Install it before Miracle runs, or set `sandbox.image` to an image that has it."
        )
    return {}


def _language_of(paths: Collection[str]) -> Scaffold | None:
    """The language of these files. If there are several, prefer one with a manifest, then the one with most files."""
    code = {language: sum(path.endswith(language.suffixes) for path in paths) for language in SCAFFOLDS}
    used = (language for language in SCAFFOLDS if code[language])
    return max(used, key=lambda language: (_has_manifest(language, paths), code[language]), default=None)


def _has_manifest(language: Scaffold, paths: Collection[str]) -> bool:
    return any(posixpath.basename(path) in language.manifests for path in paths)


def _is_installed(context: RunContext, language: Scaffold) -> bool:
    probe = " || ".join(f"command -v {program}" for program in language.programs)
    return context.sandbox.run(probe, context.working_copy.dirs, timeout=INIT_SECONDS).exit_code == 0


def _files(context: RunContext, language: Scaffold, own: Collection[str]) -> dict[str, str]:
    files = {".gitignore": "\n".join(language.ignored) + "\n"}
    if not _has_manifest(language, own):
        path = posixpath.normpath(posixpath.join(context.settings.test.directory, language.manifests[0]))
        files[path] = _manifest(context, language, own)
    return files


def _manifest(context: RunContext, language: Scaffold, own: Collection[str]) -> str:
    code = {path: as_text(context.working_copy.read(path)) for path in sorted(own) if path.endswith(language.suffixes)}
    text = language.manifest(_name(context), code)
    if not language.runs_init:
        return text
    # The text is a command that writes the manifest. It runs outside the tree, to keep its sample code out.
    dirs = context.working_copy.dirs
    folder = quote(str(context.sandbox.inside(dirs).exchange / "scaffold"))
    command = f"rm -rf {folder} && mkdir {folder} && cd {folder} && ({text})"
    done = context.sandbox.run(command, dirs, timeout=INIT_SECONDS)
    manifest = read_inside(dirs.exchange, f"scaffold/{language.manifests[0]}", LARGEST_MANIFEST)
    if done.exit_code or not manifest:
        raise SetupError(f"`{text}` failed in the sandbox: {one_line(done.output, 400)} Repair the toolchain.")
    return manifest.decode(errors="replace")


def _name(context: RunContext) -> str:
    """The checkout's name, in a form that every language accepts."""
    name = "_".join(re.findall(r"[a-z0-9]+", context.workspace.checkout.name.lower()))
    return name if _USABLE_NAME.fullmatch(name) else "app"
