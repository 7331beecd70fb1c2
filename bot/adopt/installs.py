"""The steps that CI did not give. Tests run without the network, so all that they download must be there first."""

import re
from pathlib import Path

from bot.adopt import python_project, scripts
from bot.adopt.folder import Folder
from bot.adopt.recipe import Entry, Recipe, pinned
from bot.languages.detection import MANIFESTS
from bot.languages.javascript.scripts import manifest
from bot.suites.project import dig

# Named as in `scripts`.
_MANIFESTS = {kind.__name__.removesuffix("Runner").lower(): names for kind, names in MANIFESTS.items()}
_MANIFESTS["python"] += ("requirements.txt", "Pipfile")
_PROVIDERS = {
    "python": r"setup-(python|pdm|\w*conda|micromamba)|uv sync",
    "javascript": r"setup-(node|bun)|nvm install",
    "go": r"setup-go",
    "maven": r"setup-(java|graalvm)",
    "gradle": r"setup-(java|graalvm)",
}


def ecosystems(folder: Folder) -> list[str]:
    found = [name for name, manifests in _MANIFESTS.items() if folder.first(*manifests)]
    here = folder.checkout / folder.directory
    return found or (["python"] if any(any(here.glob(name)) for name in ("test_*.py", "test*/test*.py")) else [])


def project_directory(checkout: Path) -> str:
    """The top, or else the first folder in it that holds a project."""
    folders = sorted(path.name for path in checkout.iterdir() if not re.match(r"\.|docs?$|examples?$", path.name))
    return next((name for name in (".", *folders) if ecosystems(Folder(checkout, name))), ".")


def complete(recipe: Recipe, folder: Folder, test_command: str) -> None:
    for ecosystem in recipe.ecosystem.split()[:1] if recipe.ecosystem else ecosystems(folder):
        commands = [
            command
            for command in _missing(ecosystem, recipe, folder, test_command)
            if not (command.startswith("pipx") and re.search(rf"\b{command.split()[-1]}\b", str(recipe.steps)))
        ]
        if commands:
            place = {} if folder.directory == "." else {"working-directory": folder.directory}
            recipe.steps.append({"name": "Install what the tests need", "run": "\n".join(commands)} | place)
        if not re.search(_PROVIDERS.get(ecosystem, ""), str(recipe.steps)):
            recipe.steps.insert(0, _toolchain(ecosystem, folder))


def install_commands(ecosystem: str, folder: Folder, test_command: str = "") -> list[str]:
    # Maven and Gradle fetch some of what the tests need only when they run them.
    match ecosystem:
        case "python":
            return python_project.install_commands(folder)
        case "javascript":
            return _javascript(folder)
        case "go":
            return ["go mod download"]
        case "cargo":
            return ["cargo fetch", f"{test_command or 'cargo test'} --no-run || true"]
        case "maven":
            return [f"{'./mvnw' if folder.first('mvnw') else 'mvn'} --batch-mode --fail-never test"]
    return [f"{'./gradlew' if folder.first('gradlew') else 'gradle'} --no-daemon --continue test || true"]


def _missing(ecosystem: str, recipe: Recipe, folder: Folder, test_command: str) -> list[str]:
    if recipe.ecosystem == "python" and (
        uv := re.match(r"uv run (.*?)(?:\S*python|py\.?test|coverage)", recipe.ci_command)
    ):
        # `uv run` installs as it goes, and what `--with` names only for that one command.
        options = re.findall(r"--(?:(?:extra|group|python|package)[ =]\S+|all-\w+|locked|frozen|dev)", uv[1])
        extra = re.findall(r"--with[ =](\S+)", uv[1])
        sync = [] if "--no-sync" in uv[1] else [" ".join(["uv sync --inexact", *options])]
        return sync + [f"uv pip install {' '.join(extra)}"] * bool(extra)
    if ecosystem == "python":
        # tox, nox and Hatch install into environments of their own.
        is_delegated = re.search(
            r"\b(tox|nox|hatch)\b", f"{recipe.ci_command}\n{'' if recipe.ecosystem else recipe.script}"
        )
        is_done = not is_delegated and scripts.installs(_without_tools(recipe.script), ecosystem)
    else:
        by_action = re.search(r"npm-install|run_install", str(recipe.steps))
        is_done = ecosystem == "javascript" and bool(
            by_action or scripts.installs(_without_tools(recipe.script), ecosystem)
        )
    return [] if is_done else install_commands(ecosystem, folder, test_command)


def _without_tools(script: str) -> str:
    """Installing an installer does not install the project."""
    tools = r"(?: +(?:-\S+|(?:pip|setuptools|wheel|uv|poetry|pdm|pipenv)\b\S*))+ *$"
    return re.sub(rf"(?m)^.*(?:pip3? install{tools}|npm (?:i|install) .*(?:-g|--global)\b.*)", "", script)


def _toolchain(ecosystem: str, folder: Folder) -> Entry:
    if ecosystem == "python":
        return pinned("actions/setup-python", python_project.toolchain_inputs(folder))
    if ecosystem == "javascript":
        file = folder.first(".nvmrc", ".node-version")
        return pinned(
            "actions/setup-node", {"node-version-file": folder.rooted(file)} if file else {"node-version": "lts/*"}
        )
    if ecosystem == "go":
        return pinned("actions/setup-go", {"go-version-file": folder.rooted(folder.first("go.work") or "go.mod")})
    return pinned("actions/setup-java", {"distribution": "temurin", "java-version": "21"})


def _javascript(folder: Folder) -> list[str]:
    package, top = manifest(folder.read("package.json")), Folder(folder.checkout)
    named = str(package.get("packageManager") or manifest(top.read("package.json")).get("packageManager") or "")
    locks = ("pnpm-lock.yaml", "yarn.lock", "package-lock.json", "npm-shrinkwrap.json")
    lock = folder.first(*locks) or top.first(*locks) or ""
    manager = next((name for name in ("pnpm", "yarn") if (named or lock).startswith(name)), "npm")
    if manager == "npm":
        commands = ["npm ci" if lock.endswith(".json") else "npm install"]
    else:
        commands = [f"npm install --global --force {'corepack' if named else manager}", f"{manager} install"]
    return commands + ([f"{manager} run build"] if dig(package, "scripts", "build") else [])
