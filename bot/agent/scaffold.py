"""The manifest and `.gitignore` of a new project. They follow the model's code, and give way to its own files."""

import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from shlex import quote

from bot.agent import calls
from bot.agent.work import RunContext, Work
from bot.core.errors import SetupError
from bot.core.rendering import render
from bot.core.text import one_line
from bot.proof.split import as_text
from bot.workspace import read_inside

INIT_SECONDS = 60
LARGEST_MANIFEST = 100_000


@dataclass(frozen=True)
class Language:
    name: str
    mention: str  # How an issue or a plan asks for it.
    endings: tuple[str, ...]
    manifests: tuple[str, ...]  # The first is the scaffold's.
    programs: tuple[str, ...]  # One of them must be installed.
    ignored: tuple[str, ...]
    init: str = ""  # The command that writes the manifest. Without one, a template does.


LANGUAGES = (
    Language(
        name="Python",
        mention=r"(?i:python|pytest)",
        endings=(".py",),
        manifests=("pyproject.toml", "setup.py", "setup.cfg"),
        programs=("python", "python3"),
        ignored=("__pycache__/", ".venv/", "*.egg-info/"),
    ),
    Language(
        name="Node",
        mention=r"Node|(?i:node\.?js|javascript|npm)",
        endings=(".js", ".mjs", ".cjs", ".ts"),
        manifests=("package.json",),
        programs=("node",),
        ignored=("node_modules/",),
    ),
    Language(
        name="Go",
        mention=r"Go|(?i:golang|in go)",
        endings=(".go",),
        manifests=("go.mod",),
        programs=("go",),
        ignored=("/*.test", "/coverage.out"),
        init="go mod init {module}",
    ),
    Language(
        name="Rust",
        mention=r"(?i:rust|cargo)",
        endings=(".rs",),
        manifests=("Cargo.toml",),
        programs=("cargo",),
        ignored=("/target/",),
        init="cargo init --vcs none --name {name} || cargo init --vcs none --name app",  # It refuses keywords.
    ),
)
_USABLE_NAME = re.compile(r"(?!(tests?|src|main|std|core|build|examples)$)[a-z]\w*")
_OWN_INIT = re.compile(r"\b(cargo|go +mod|npm|yarn|pnpm|uv|poetry)( +[-+]\S+)* +(init|new)\b")
# Made by a command, these would pass for scratch, since no old file shows what belongs in the project.
_PROJECT_FILE = re.compile(r".*\.(go|rs|toml)|.*/.*\.(py|[cm]?js)|.*[._]test\.[cm]?js|(.*/)?package\.json|\.gitignore")
_ES_MODULE = re.compile(rb"^(import|export)\s", re.MULTILINE)
_USED_CRATE = re.compile(r"^use ([a-z]\w*)::", re.MULTILINE | re.ASCII)
_GO_IMPORT = re.compile(r'^(?:import|\t)[\w. ]*"(\w[\w./-]*)"$', re.MULTILINE | re.ASCII)


def describe_tests(bench: RunContext) -> str:
    """For the model: how the tests are run, or in an empty repository how they will be."""
    if not _is_new(bench):
        return bench.prover.describe()
    return render("scaffolds/advice.md", name=_name(bench), test=bench.settings.test)


def arrange(bench: RunContext, work: Work, call: calls.Call) -> None:
    """Bring the scaffold up to date for a call that may need it. Raises `SetupError` if a toolchain is missing."""
    writes_whole_file = isinstance(call, calls.Write) and not call.append
    if writes_whole_file or not _is_new(bench):
        return
    working_copy = bench.working_copy
    laid = {path for path, text in work.scaffold.items() if working_copy.read(path) == text.encode()} - work.written
    own = set(bench.workspace.paths(working_copy.snapshot())) - laid
    wanted = {path: text for path, text in _wanted(bench, work, call, own).items() if path not in own | work.written}
    for path in laid - wanted.keys():
        working_copy.delete(path)
    for path, text in wanted.items():
        working_copy.write(path, text.encode())
    if added := wanted.keys() - laid:
        bench.report(f"Scaffolded {', '.join(sorted(added))}")
    work.scaffold = wanted
    work.planned |= wanted.keys() | {path for path in own - work.written if _PROJECT_FILE.fullmatch(path)}


def _is_new(bench: RunContext) -> bool:
    return bench.prover.base_is_empty and bench.start == bench.base


def _wanted(bench: RunContext, work: Work, call: calls.Call, own: Collection[str]) -> dict[str, str]:
    own = [path for path in own if not path.startswith((".", "scratch/"))]
    has_program = _language_of([path for path in own if not bench.prover.is_test_side(path)])
    if isinstance(call, calls.GiveUp) or (isinstance(call, calls.SubmitFix) and not has_program):
        return {}
    if isinstance(call, calls.Run) and _OWN_INIT.search(call.command):
        return {}  # It would refuse to replace our manifest.
    written = _language_of(own)
    language = written or _language_of(work.planned) or _asked_for(bench.task)
    if language and _is_installed(bench, language):
        return _files(bench, language, own)
    if written:
        raise SetupError(
            f"The new project is in {written.name}, but the sandbox has no `{written.programs[0]}`. "
            "Install it before Miracle runs, or set `sandbox.image` to an image that has it."
        )
    return {}


def _language_of(paths: Collection[str]) -> Language | None:
    """Of those with any code, the one that has a manifest, and then the most files."""
    code = {language: sum(path.endswith(language.endings) for path in paths) for language in LANGUAGES}
    used = (language for language in LANGUAGES if code[language])
    return max(used, key=lambda language: (_has_manifest(language, paths), code[language]), default=None)


def _asked_for(task: str) -> Language | None:
    return next((language for language in LANGUAGES if re.search(rf"\b({language.mention})\b", task)), None)


def _has_manifest(language: Language, paths: Collection[str]) -> bool:
    return any(posixpath.basename(path) in language.manifests for path in paths)


def _is_installed(bench: RunContext, language: Language) -> bool:
    probe = " || ".join(f"command -v {program}" for program in language.programs)
    return bench.sandbox.run(probe, bench.working_copy.dirs, timeout=INIT_SECONDS).exit_code == 0


def _files(bench: RunContext, language: Language, own: Collection[str]) -> dict[str, str]:
    files = {".gitignore": "\n".join(language.ignored) + "\n"}
    if not _has_manifest(language, own):
        path = posixpath.normpath(posixpath.join(bench.settings.test.directory, language.manifests[0]))
        files[path] = _from_init(bench, language, own) if language.init else _from_template(bench, language, own)
    return files


def _from_template(bench: RunContext, language: Language, own: Collection[str]) -> str:
    is_es_module = any(
        _ES_MODULE.search(bench.working_copy.read(path) or b"") for path in own if path.endswith((".js", ".ts"))
    )
    return render(f"scaffolds/{language.manifests[0]}.jinja", name=_name(bench), is_es_module=is_es_module) + "\n"


def _from_init(bench: RunContext, language: Language, own: Collection[str]) -> str:
    """It runs beside the tree, so that its sample code stays out of the project."""
    dirs, name = bench.working_copy.dirs, _name(bench)
    paths = sorted(path for path in own if path.endswith(language.endings))
    code = {path: as_text(bench.working_copy.read(path)) for path in paths}
    init = language.init.format(name=_crate_used(code) or name, module=_module_used(code) or f"example/{name}")
    folder = quote(str(bench.sandbox.inside(dirs).exchange / "scaffold"))
    done = bench.sandbox.run(
        f"rm -rf {folder} && mkdir {folder} && cd {folder} && ({init})", dirs, timeout=INIT_SECONDS
    )
    manifest = read_inside(dirs.exchange, f"scaffold/{language.manifests[0]}", LARGEST_MANIFEST)
    if done.exit_code or not manifest:
        raise SetupError(f"`{init}` failed in the sandbox: {one_line(done.output, 400)} Repair the toolchain.")
    return manifest.decode(errors="replace")


def _crate_used(code: Mapping[str, str]) -> str | None:
    """With no dependencies, a crate that the code uses can only be its own library."""
    text = "\n".join(code.values())
    modules = {"alloc", "core", "crate", "self", "std", "super", *re.findall(r"\bmod (\w+)", text)}
    return next((name for name in _USED_CRATE.findall(text) if name not in modules), None)


def _module_used(code: Mapping[str, str]) -> str | None:
    """What stands before one of the project's folders in an import. Go's own packages have no dot there."""
    folders = [f"/{folder}" for path in code if (folder := posixpath.dirname(path))]
    imported = (name for text in code.values() for name in _GO_IMPORT.findall(text) if "." in name.split("/")[0])
    return next((name.removesuffix(folder) for name in imported for folder in folders if name.endswith(folder)), None)


def _name(bench: RunContext) -> str:
    """The checkout's name, in a form that all four languages take."""
    name = "_".join(re.findall(r"[a-z0-9]+", bench.workspace.checkout.name.lower()))
    return name if _USABLE_NAME.fullmatch(name) else "app"
