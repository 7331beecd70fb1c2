"""Follows a CI job up to its tests, and keeps the steps that set the project up."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from bot.adopt import scripts, variables
from bot.adopt.ci import CiJob, WorkflowStep, default_inputs, read_action
from bot.adopt.expressions import Partial, Unknown, holds, text
from bot.adopt.matrix import OTHER_SYSTEM, choose_row
from bot.adopt.recipe import PINS, Entry, Recipe, pinned
from bot.adopt.variables import resolved, resolved_or, resolved_table
from bot.core.text import one_line
from bot.suites.project import dig

WORKSPACE = "${{ github.workspace }}"
TEMPORARY = "${{ runner.temp }}"
_SETS_UP = re.compile(r"setup|install|toolchain|apt-pkgs|redis|mongo|postgres|mysql|mariadb", re.IGNORECASE)
_NOT_MISSED = re.compile(r"cache|harden-runner|lint|pre-commit|codecov|upload-artifact", re.IGNORECASE)
_TOOLCHAIN_INPUTS = re.compile(r"\w+-version(-file)?|distribution|allow-prereleases|cache(-dependency-path)?")
_CHECKOUT_INPUTS = ("submodules", "fetch-depth", "fetch-tags", "lfs")
_DEEPEST_ACTION = 3


class Exported(Unknown):
    """A variable that an earlier step sets. Scripts can read it, and expressions cannot be worked out from it."""


def follow(ci: CiJob, checkout: Path) -> Recipe | None:
    """None for a job that does not run on Linux, or keeps the project somewhere else than Miracle's job does."""
    context = _context(ci)
    runner = resolved_or("", text(ci.job.runs_on), context)
    checkouts = (step.inputs for step in ci.job.steps if step.uses.startswith("actions/checkout"))
    if OTHER_SYSTEM.search(runner) or any("path" in each and "repository" not in each for each in checkouts):
        return None
    recipe = Recipe(source=str(ci), watched=ci.title)
    if runner in ("ubuntu-22.04", "ubuntu-24.04"):  # System packages have other names from release to release.
        recipe.runner = runner
    _add_services(recipe, ci, context)
    for table in (ci.workflow.env, ci.job.container.env if ci.job.container else {}, ci.job.env):
        context["env"] |= resolved_table(table, context)
    defaults = ci.workflow.defaults.get("run", {}) | ci.job.defaults.get("run", {})
    _Follower(recipe, checkout, defaults).take(ci.job.steps, context)
    if ci.job.container:
        _leave_container(recipe)
    return recipe


def _context(ci: CiJob) -> Partial:
    """As for a pull request, on which CI tests and does not deploy."""
    github = Partial(event_name="pull_request", workspace=WORKSPACE)
    runner = Partial(os="Linux", arch="X64", temp=TEMPORARY)
    secrets = variables.stand_in_secrets(ci.job.services)
    context = Partial(github=github, runner=runner, env={}, inputs={}, secrets=secrets)
    inputs = default_inputs(dig(ci.workflow.on, "workflow_call", "inputs"))
    context["matrix"] = choose_row(dig(ci.caller and ci.caller.strategy, "matrix") or {}, context)
    context["inputs"] = resolved_table(inputs | (ci.caller.inputs if ci.caller else {}), context)
    context["matrix"] = choose_row(dig(ci.job.strategy, "matrix") or {}, context)
    return context


def _add_services(recipe: Recipe, ci: CiJob, context: Partial) -> None:
    known = Partial()
    around = Partial(context, env=resolved_table(ci.workflow.env | ci.job.env, context))
    for name, service in ci.job.services.items():
        try:
            if "image" in (entry := variables.service_entry(service, around)):
                recipe.services[name] = entry
                known[name] = Partial(ports=variables.published_ports(service, around))
        except Unknown as unknown:
            recipe.notes.append(f"Left out the service `{name}`: {unknown}.")
    context["job"] = Partial(services=known)


def _leave_container(recipe: Recipe) -> None:
    recipe.env = {name: variables.on_localhost(name, value, recipe.services) for name, value in recipe.env.items()}
    for step in recipe.steps:
        if "env" in step:
            step["env"] = {k: variables.on_localhost(k, value, recipe.services) for k, value in step["env"].items()}
        if "run" in step:
            step["run"] = re.sub(r"(?m)(^|&& )(?=apt(-get)? )", r"\1sudo ", step["run"])
    recipe.notes.append("CI runs in a container. Miracle's job runs on the runner, with its services on localhost.")


class _Follower:
    def __init__(self, recipe: Recipe, checkout: Path, defaults: Mapping[str, str]) -> None:
        self._recipe, self._checkout, self._defaults = recipe, checkout, defaults

    def take(self, steps: Iterable[WorkflowStep], context: Partial, depth: int = 0) -> None:
        steps = iter(steps)
        for step in steps:
            try:
                # No cache is carried over, so a step that asks whether one was hit must run.
                if holds(step.condition, Partial(context, steps={})):
                    self._take_one(step, context, depth)
            except Unknown as unknown:
                if not _NOT_MISSED.search(step.uses):
                    label = resolved_or("…", step.name or step.uses or " ".join(step.run.split()[:2]), context)
                    self._recipe.notes.append(f"Left out the step `{one_line(label, 60)}`: {unknown}.")
            if self._recipe.ecosystem is not None:
                self._recipe.later += [each.run for each in steps if each.condition == "true"]
                return
        if not depth:
            self._set_env(context["env"])

    def _take_one(self, step: WorkflowStep, outer: Partial, depth: int) -> None:
        own = resolved_table(step.env, outer)
        context = Partial(outer, env=outer["env"] | own)
        if step.uses.startswith("./") and depth < _DEEPEST_ACTION:
            action = read_action(self._checkout, step.uses)
            inputs = resolved_table(default_inputs(action.inputs) | step.inputs, context)
            github = Partial(context["github"], action_path=f"{WORKSPACE}/{step.uses[2:]}")
            inner = Partial(context, inputs=inputs, github=github)
            steps = (each.model_copy(update={"env": step.env | each.env}) for each in action.runs.steps)
            _Follower(self._recipe, self._checkout, {}).take(steps, inner, depth + 1)
        elif step.uses:
            self._keep(step, self._action(step, context), own, context)
        else:
            self._take_script(step, own, context)
            for name in scripts.exported(step.run):
                outer["env"].setdefault(name, Exported(f"`env.{name}` is not known before a run"))

    def _take_script(self, step: WorkflowStep, own: Mapping[str, str | Unknown], context: Partial) -> None:
        directory = resolved(step.directory or self._defaults.get("working-directory", "."), context)
        # The tests are found even if their own line needs a secret.
        script = "\n".join(resolved_or(line, line, context) for line in step.run.splitlines())
        if test := scripts.find_test(script, step.name):
            self._reach(test, directory, context)
            script, own = test.before, {}  # Its variables are now the job's.
        if script := scripts.without_checks(script):
            if scripts.ships(script):
                raise Unknown("it may deploy or publish")
            entry = {"run": _script(script, context), "working-directory": directory.removesuffix("/")}
            entry["shell"] = resolved(step.shell or self._defaults.get("shell", ""), context)
            step = step.model_copy(update={"name": ""}) if test else step
            self._keep(step, {key: value for key, value in entry.items() if value not in ("", ".")}, own, context)

    def _reach(self, test: scripts.TestCall, directory: str, context: Partial) -> None:
        recipe = self._recipe
        moves = re.findall(r"(?m)^cd (\S+)$", test.before)
        recipe.directory = posixpath.normpath(posixpath.join(directory.replace(WORKSPACE, "."), *moves))
        recipe.ecosystem, recipe.later = test.ecosystem, [test.after]
        assigned, command = scripts.split_variables(test)
        recipe.ci_command = resolved_or("", command, context)
        self._set_env(context["env"] | resolved_table(assigned, context))

    def _set_env(self, env: Mapping[str, str | Unknown]) -> None:
        for name, value in env.items():
            if isinstance(value, Exported) or not variables.matters_to_tests(name):
                continue
            if isinstance(value, str) and TEMPORARY in value:
                value = Unknown("the sandbox does not show the runner's temporary files")
            if isinstance(value, Unknown):
                self._recipe.notes.append(f"Left out the variable {name}: {value}.")
            else:
                self._recipe.env[name] = value

    def _action(self, step: WorkflowStep, context: Partial) -> Entry:
        action = step.uses.partition("@")[0].lower()
        inputs = resolved_table(step.inputs, context)
        known = {key: value for key, value in inputs.items() if isinstance(value, str) and value}
        if action == "actions/checkout" and "repository" not in inputs:
            self._recipe.checkout |= {key: known[key] for key in _CHECKOUT_INPUTS if key in known}
            return {}
        if action in PINS:
            defaults = {"distribution": "temurin"} if action.endswith("java") else {}
            return pinned(action, defaults | {k: v for k, v in known.items() if _TOOLCHAIN_INPUTS.fullmatch(k)})
        if action.startswith("actions-rs/"):
            raise Unknown("the action is archived, and the runner has Rust")
        if scripts.names_shipping(action) or not _SETS_UP.search(action):
            raise Unknown("it is not known to set a tool up")
        for key, value in inputs.items():
            # The job's own token only lifts a rate limit for these, and is their default.
            if isinstance(value, Unknown) and not re.search(r"github.token", step.inputs[key], re.IGNORECASE):
                raise value
        return {"uses": resolved(step.uses, context)} | ({"with": known} if known else {})

    def _keep(self, step: WorkflowStep, entry: Entry, env: Mapping[str, str | Unknown], context: Partial) -> None:
        if not entry:
            return
        if re.match(r"(?i)\W*(deploy|publish|release|upload)", step.name):
            raise Unknown("it may deploy or publish")
        for value in env.values():
            if isinstance(value, Unknown):
                raise value
        name = resolved_or("", step.name, context)
        entry = ({"name": name} if name else {}) | entry | ({"env": dict(env)} if env else {})
        may_fail = holds(step.may_fail, context) or scripts.names_a_check(name)
        self._recipe.steps.append(entry | ({"continue-on-error": True} if may_fail else {}))


def _script(script: str, context: Partial) -> str:
    for name, value in context["env"].items():
        if type(value) is Unknown and re.search(rf"\b{re.escape(name)}\b", script):
            raise value
    return resolved(script, context)
