"""Chooses the CI job to copy, adds the install steps that it lacks, and derives the settings that go with it."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from bot.adopt import scripts
from bot.adopt.ci import WORKFLOWS, CiJob, read_jobs
from bot.adopt.ci_command import missing_commands, plain_command
from bot.adopt.expressions import Partial
from bot.adopt.following import follow
from bot.adopt.recipe import Recipe
from bot.adopt.variables import MIRACLES_OWN, USUAL_PORTS, matters_to_tests, resolved_table
from bot.core.errors import SetupError
from bot.languages.ecosystem import Folder, Installer
from bot.languages.manifests import INSTALLERS, installers_for

_SIDE_JOB = re.compile(
    r"release|pypi|deploy|publish|\bcd\b|e2e|end.to.end|integration|downstream|nightly|cron|bench|fuzz|lint|docs|typ(e|ing)"
    r"|msrv|\bmin|legacy|iojs|codeql|example|browser|smoke",
    re.IGNORECASE,
)
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1):(\d{2,5})\b|(?:-p|--publish)[ =](\d{2,5}):\d")
_SERVER = "|".join(USUAL_PORTS)
_STARTS_A_SERVER = re.compile(
    rf"docker run|docker.compose .*up|^\S*({_SERVER})\S*@|(service|systemctl) .*({_SERVER})|^redis-server",
    re.IGNORECASE,
)


def find_setup(checkout: Path, wanted_job: str | None = None) -> tuple[Recipe, dict[str, Any]]:
    """Return the set-up for Miracle's job, and the settings that the project needs."""
    jobs, unread = read_jobs(checkout)
    recipe = _named(jobs, wanted_job, checkout) if wanted_job else _best(jobs, checkout)
    duplicates = (ci.file for ci in jobs if "issue_comment" in str(ci.workflow.on) and "/miracle@" in str(ci.job.steps))
    warnings = (f"{file} runs Miracle on comments too. Keep only one of the two." for file in duplicates)
    recipe.notes[:0] = [*unread, *warnings]
    is_outside = recipe.directory.startswith(("/", "..")) or not (checkout / recipe.directory).is_dir()
    if recipe.ecosystem is None or is_outside or not installers_for(Folder(checkout, recipe.directory)):
        recipe.directory = _project_directory(checkout)
    folder = Folder(checkout, recipe.directory)
    command = plain_command(recipe, folder)
    for installer in [INSTALLERS[recipe.ecosystem.split()[0]]] if recipe.ecosystem else installers_for(folder):
        _add_install_steps(recipe, installer, folder, command)
    settings: dict[str, dict[str, Any]] = {
        "test": {"command": command, "directory": "" if recipe.directory == "." else recipe.directory},
        "sandbox": {"env": _variables(recipe), "ports": _ports(recipe)},
    }
    recipe.env = {name: value for name, value in recipe.env.items() if not MIRACLES_OWN.fullmatch(name)}
    sections = {name: {key: value for key, value in keys.items() if value} for name, keys in settings.items()}
    return recipe, {name: keys for name, keys in sections.items() if keys}


def _project_directory(checkout: Path) -> str:
    """The root, or else the first folder in it that holds a project."""
    folders = sorted(path.name for path in checkout.iterdir() if not re.match(r"\.|docs?$|examples?$", path.name))
    return next((name for name in (".", *folders) if installers_for(Folder(checkout, name))), ".")


def _add_install_steps(recipe: Recipe, installer: Installer, folder: Folder, test_command: str) -> None:
    """Add the variables, install commands and toolchain that CI's steps did not give."""
    variables = resolved_table(installer.variables(folder, recipe.ci_command), Partial()).items()
    recipe.env.update({name: value for name, value in variables if isinstance(value, str) and matters_to_tests(name)})
    if commands := missing_commands(installer.name, recipe, folder, test_command):
        place = {} if folder.directory == "." else {"working-directory": folder.directory}
        recipe.steps.append({"name": "Install what the tests need", "run": "\n".join(commands)} | place)
    if (action := installer.action) and not re.search(action.alternatives, str(recipe.steps)):
        inputs = installer.action_inputs(folder)
        recipe.steps.insert(0, {"uses": action.uses} | ({"with": inputs} if inputs else {}))


def _named(jobs: list[CiJob], wanted: str, checkout: Path) -> Recipe:
    name = wanted.removeprefix(f"{WORKFLOWS}/").lower()
    fitting = [ci for ci in jobs if name in (str(ci).lower(), ci.file.lower(), ci.key.lower())]
    if recipes := _ranked(fitting, checkout):
        return recipes[0]
    known = ", ".join(dict.fromkeys(map(str, jobs))) or "none"
    raise SetupError(
        f"No job that Miracle can follow on Linux is called `{wanted}`. The jobs in {WORKFLOWS} are: {known}."
    )


def _best(jobs: list[CiJob], checkout: Path) -> Recipe:
    # A job with an `environment` deploys, and may test only the thing that it deployed.
    recipes = _ranked([ci for ci in jobs if not ci.job.environment], checkout)
    return recipes[0] if recipes and recipes[0].ecosystem is not None else Recipe()


def _ranked(jobs: list[CiJob], checkout: Path) -> list[Recipe]:
    at_the_top = [installer.name for installer in installers_for(Folder(checkout))]

    def suitability(ci: CiJob, recipe: Recipe) -> tuple[bool, ...]:
        ecosystem = (recipe.ecosystem or "").partition(" ")[0]
        return (
            recipe.ecosystem is not None,
            ci.checks_changes,
            not _SIDE_JOB.search(ci.key),
            not _SIDE_JOB.search(ci.file),
            not ecosystem or (ecosystem in at_the_top and recipe.directory == "."),
            "test" in ci.key.lower(),
            not ci.job.container,
            bool(ci.caller),
        )

    followed = [(ci, recipe) for ci in jobs if (recipe := follow(ci, checkout))]
    if all(recipe.ecosystem is None for _, recipe in followed):
        followed = [(ci, follow(_ending_in_tests(ci), checkout) or recipe) for ci, recipe in followed]
    return [recipe for _, recipe in sorted(followed, key=lambda pair: suitability(*pair), reverse=True)]


def _ending_in_tests(ci: CiJob) -> CiJob:
    """If the job has "test" in its name, take its last script as the test step, whatever the command is."""
    steps = list(ci.job.steps)
    ends = [index for index, step in enumerate(steps) if step.run and not scripts.ships(step.run)]
    if ends and "test" in ci.key.lower():
        steps[ends[-1]] = steps[ends[-1]].model_copy(update={"name": "test"})
    return replace(ci, job=ci.job.model_copy(update={"steps": tuple(steps)}))


def _variables(recipe: Recipe) -> list[str]:
    """The entries of `sandbox.env`. They include values, so that local runs have them too."""
    entries = {name: name if "${{" in value else f"{name}={value}" for name, value in recipe.env.items()}
    entries |= {name: name for name in scripts.exported(recipe.script)}
    unfit = {name for name, entry in entries.items() if name == entry and MIRACLES_OWN.fullmatch(name)}
    return [entry for name, entry in entries.items() if name not in {"PATH", "HOME", *unfit}]


def _ports(recipe: Recipe) -> list[int]:
    ports = [pair.partition(":")[0] for service in recipe.services.values() for pair in service.get("ports", ())]
    # A step may start a server too: by an action, by Docker, or from the runner's own packages.
    lines = [*(step.get("uses", "") for step in recipe.steps), *recipe.script.replace("\\\n", " ").splitlines()]
    starters = "\n".join(filter(_STARTS_A_SERVER.search, lines)).lower()
    if starters:
        named = ["".join(found) for found in _LOCAL_PORT.findall("\n".join([*recipe.env.values(), starters]))]
        ports += named or [port for name, port in USUAL_PORTS.items() if name in starters]
    return sorted({int(port) for port in ports if 0 < int(port) < 2**16})
