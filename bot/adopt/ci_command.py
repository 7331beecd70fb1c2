"""What CI's commands say: a `test.command` that adds to what Miracle detects, and what is left to install."""

import re

from bot.adopt import scripts
from bot.adopt.recipe import Recipe
from bot.core import shell
from bot.languages.detection import plain_call
from bot.languages.ecosystem import Folder
from bot.languages.manifests import INSTALLERS, installers_for

_DETECTED = {"python": "python -m pytest", "javascript": "npm test", "go": "go test ./...", "cargo": "cargo test"}
_PYTHON_CALL = re.compile(r"(?:^|.*[ /])(?:py\.?test|(unittest))(?= |$)")
# These only report, measure or share out the work, which Miracle does in its own way.
_VALUED = (
    r"--cov(-\w+)*|--junit-?xml|--durations|--color|--tb|-n|--numprocesses|--dist|-cover(profile|mode|pkg)|-timeout"
)
_VALUED += r"|--splits|--group|--shard|--reporters?|--outputFile"
_BARE = r"-v+|-q|-r[aAfEsxXpPw]+|-s|-x|--verbose|--quiet"
_BARE += r"|--cov-(append|branch)|-cover|-json|--coverage|--ci|--run|--watch(All)?"


def plain_command(recipe: Recipe, folder: Folder) -> str:
    """Empty where detection does as well."""
    detected = _DETECTED.get((recipe.ecosystem or "").partition(" ")[0], "")
    command = _tidied(recipe.ci_command, recipe.ecosystem or "") if detected else ""
    if "$" in command or not plain_call(folder.read, command):
        command = detected if plain_call(folder.read, detected) else ""
    if command != detected and _goes_on_testing(recipe):
        if recipe.ecosystem == "javascript":  # Its other scripts may want a browser, or another runner.
            recipe.notes.append(f"CI runs more tests than `{command}`. Only those of `test.command` guard a patch.")
        else:
            recipe.notes.append("CI runs its tests in several commands. Miracle runs them all in one.")
            command = detected
    if re.search(r"(manage\.py|django-admin) test", recipe.ci_command):
        recipe.notes.append(
            "CI uses Django's own runner. Add pytest-django, or set a `test.command` that writes JUnit."
        )
    elif not installers_for(folder):
        recipe.notes.append("No known kind of project was found. Set `test.command` to a command that writes JUnit.")
    return command if command != detected or len(installers_for(folder)) > 1 else ""


def _goes_on_testing(recipe: Recipe) -> bool:
    """By another command: the same one again, with other variables or with coverage, has no more tests."""
    tests = [test for test in map(scripts.find_test, recipe.later) if test and test.ecosystem == recipe.ecosystem]
    commands = [recipe.ci_command, *(scripts.split_variables(test)[1] for test in tests)]
    return len({_tidied(command, recipe.ecosystem or "") for command in commands}) > 1


def _tidied(command: str, ecosystem: str) -> str:
    if ecosystem == "python" and (call := _PYTHON_CALL.match(command)):
        command = f"python -m {call[1] or 'pytest'}{command[call.end() :]}"
    elif ecosystem == "python task":
        return ""
    command = re.sub(r"^(npm|yarn|pnpm)( run)? (test|t)(?= |$)", "npm test", command)
    kept: list[str] = []
    words = shell.tokens(command)
    for word, last in zip(words, ["", *words], strict=False):
        is_value = re.fullmatch(_VALUED, last) and not re.fullmatch(_BARE, last) and not word.startswith("-")
        is_start = word == "-s" and "unittest" in words
        if is_start or not (is_value or re.fullmatch(f"{_VALUED}|{_BARE}", word.partition("=")[0])):
            kept.append(word)
    return " ".join(kept).removesuffix(" --")


def missing_commands(ecosystem: str, recipe: Recipe, folder: Folder, test_command: str) -> list[str]:
    """The install commands that the steps copied from CI lack."""
    return [
        command
        for command in _missing(ecosystem, recipe, folder, test_command)
        if not (command.startswith("pipx") and re.search(rf"\b{command.split()[-1]}\b", str(recipe.steps)))
    ]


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
    return [] if is_done else INSTALLERS[ecosystem].commands(folder, test_command)


def _without_tools(script: str) -> str:
    """Installing an installer does not install the project."""
    tools = r"(?: +(?:-\S+|(?:pip|setuptools|wheel|uv|poetry|pdm|pipenv)\b\S*))+ *$"
    return re.sub(rf"(?m)^.*(?:pip3? install{tools}|npm (?:i|install) .*(?:-g|--global)\b.*)", "", script)
