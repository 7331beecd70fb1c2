"""What a step's shell script does: set the project up, check it, test it or ship it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bot.core import shell

_LEAD_IN = re.compile(r"(?:(?:if|then|elif|else|do|!|\{|sudo|env|time|exec|xvfb-run|cross-env|-\S*|\w+=\S*) )*")
_WRAPPER = r"(?:(?:uv|poetry|pdm|pipenv) run (?:\S+ )*?|(?:uvx|pipx run|npx|pnpm exec|yarn) (?:\S+ )*?)?"
_PYTHON = r"""(?:\S*python[\d.]* (?:-\w+ |-[WX] (?:'[^']*'|"[^"]*"|\S+) )*-\w*m |\S*/)?"""
_COVERAGE = r"(?:coverage run (?:\S+ )*?-m )?"
_SCRIPT = r"(?:npm|yarn|pnpm|bun)(?: -\S+)*(?: run(?:-script)?)?(?: -\S+)* "
_TESTS = {
    "python": rf"{_WRAPPER}{_PYTHON}{_COVERAGE}(?:py\.?test|unittest)",
    "python task": rf"{_WRAPPER}{_PYTHON}(?:tox|nox|nose2|nosetests|hatch test|hatch run \S*(?:test|cov)\S*"
    r"|(?:\S*python[\d.]* |coverage run (?:-\S+ )*)?(?:\S*(?:manage|setup)\.py test|django-admin test|\S*tests?\.py))",
    "javascript": rf"(?:(?:npx )?(?:c8|nyc) (?:-\S+ )*)?(?:{_SCRIPT}(?:t|test\S*|unit\S*|cover\S*|ci)(?<!npm ci)"
    rf"|{_WRAPPER}(?:\S*/)?(?:jest|vitest|mocha|ava|tap)|node (?:-\S+ )*--test|npm (?:cit|install-ci-test))",
    "go": r"go test|gotestsum",
    "cargo": r"cargo (?:\+\S+ )?(?:test(?!.* --no-run)|nextest run|llvm-cov|tarpaulin)",
    "maven": r"(?:mvn|\./mvnw)(?!.* -D(?:skipTests|maven\.test\.skip)) (?:\S+ )*?(?:test|verify|package|install)",
    "gradle": r"(?:gradle|\./gradlew)(?!.* -x test) (?:\S+ )*?(?:test|check|build)",
    "": r"(?:make|just|task|rake|bundle exec rake|composer|mix|dotnet|swift|(?:pdm|poetry|uv|pixi) run|poe) (?:\S+ )*?"
    r"(?:[\w-]*tests?|check|ci|cov|coverage)(?:[_-][\w.]+)?|(?:bundle exec )?rspec|ctest|\S*phpunit"
    r"|(?:(?:ba)?sh )?(?:\S*/)?(?:run[_-]?)?(?:tests?\.sh|(?<=/)tests?)",
}
_INSTALLS = {
    "python": rf"(?:uv )?{_PYTHON}pip3? (?:install|sync)|(?:uv|pdm|pipenv|poetry) (?:sync|install)",
    "javascript": r"(?:npm|pnpm|bun|yarn) (?:-\S+ )*(?:ci|i|install|clean-install)|yarn(?= -|$)",
    "": r"apt(?:-get)?|pipx install|(?:go|cargo|gem|conda|uv tool) install|rustup",
}
_CHECKS = re.compile(
    r"(?<![a-z])(?:(?:es|py|style)?lint\w*|flake8|ruff|black|isort|mypy|pyright|pre-commit|prettier|clippy|(?:go|rust)?fmt"
    r"|py(?:code|doc)style|pep8|pyflakes|yapf|pyupgrade|vulture|check-manifest|(?:ts|yaml|markdown|action)lint|shellcheck"
    r"|vet|staticcheck|typing|type-?check|bandit|audit|codespell|docs?|sphinx|mkdocs|bench\w*)(?![a-z])"
)
_SHIPS = re.compile(
    r"(?<![a-z])(?:deploy\w*|publish\w*|(?:go|semantic-)?release\w*|upload\w*|twine|push|login|codecov|coveralls|sonar\w*"
    r"|cc-test-reporter|kubectl|helm|terraform|pulumi|ansible\w*|serverless|netlify|vercel|heroku|fly(?:ctl)?|firebase"
    r"|wrangler|aws|gcloud|gsutil|az|gh|ssh|scp|sftp|rsync|notify|slack)(?![a-z])",
    re.IGNORECASE,
)
_SENDS = re.compile(
    r"^(?:curl|wget) (?:.*(?:deploy|hook|codecov)"
    r"|(?:.* )?(?:-X ?P|--request|-[dFT]\b|--data|--json|--form|--upload|--post))"
)
# These only sound like it: two fill the test database, and the others are names of files.
_STAYS_HOME = re.compile(r"prisma (migrate deploy|db push)|drizzle-kit push|lsb_release|os-release|/release/")
_TITLE = re.compile(r"(?:run |execute )?(?:the |all |unit )*test(?:s| suite)?(?: (?:with|on|using) .*)?", re.IGNORECASE)
_IDLE = re.compile(
    r"(?:echo|set|cd|export|ls|cat|which|pwd|fi)\b|(?:source|\.) \S*/activate$"
    r"|.* (?:--?version|-[vV]|version|list|freeze|ls|env)\b ?$"
)
_OPEN_SUBSHELL = re.compile(r"^\((?=[^)]*\Z)", re.MULTILINE)  # What is left of `(cd api && pytest)` before the test.
_BEFORE_A_COMMAND = ("\n", ";", "then", "do", "else", "&&", "||", "|", ")")
_OPENERS, _CLOSERS = ("if", "for", "while", "until", "case", "{", "("), ("fi", "done", "esac", "}", ")")


@dataclass(frozen=True)
class TestCall:
    ecosystem: str  # Empty where a task runner hides it.
    command: str  # With the variables that are set in front of it.
    before: str  # What its script does first.
    after: str = ""


def commands(script: str) -> list[str]:
    """Each simple command, without keywords, variables and `sudo` in front."""
    return [bare for step in _steps(script) if (bare := _bare(step))]


def installs(script: str, ecosystem: str) -> bool:
    return any(_starts(_INSTALLS[ecosystem], command) for command in commands(script))


def ships(script: str) -> bool:
    """Whether it may deploy, publish or report to someone. In doubt it does."""
    parts = (command for part in re.split(r"\||\$\(|<\(|`", _uncommented(script)) for command in commands(part))
    return any(_SENDS.search(command) or _SHIPS.search(_STAYS_HOME.sub("", _deed(command))) for command in parts)


def names_shipping(name: str) -> bool:
    return bool(_SHIPS.search(name))


def names_a_check(name: str) -> bool:
    return bool(re.match(rf"(?:run |check )?(?:{_CHECKS.pattern}|format\w*|(?:code )?style)", name.lower()))


def find_test(script: str, title: str = "") -> TestCall | None:
    """By its command, or else by the title of its step."""
    before: list[str] = []
    blocks = _blocks(script)
    for block in blocks:
        steps = _steps(block)
        for index, step in enumerate(steps):
            command = _bare(step)
            ecosystem = next((name for name, call in _TESTS.items() if _starts(call, command)), None)
            if ecosystem is not None and not _is_check(command, ecosystem) and "--version" not in command:
                links = block.split("&&")
                before += [link.strip(" \\\n") for link in links[:index]] if len(links) == len(steps) else []
                rest = steps[index + 1 :] if len(links) == len(steps) else []
                return TestCall(ecosystem, step, _OPEN_SUBSHELL.sub("", "\n".join(before)), "\n".join([*rest, *blocks]))
        before.append(block)
    return TestCall("", "", "") if _TITLE.fullmatch(title) else None


def split_variables(test: TestCall) -> tuple[dict[str, str], str]:
    """The plain values that the script sets for its tests, and the bare command."""
    command = _bare(test.command)
    exports = [step for step in _steps(test.before) if step.startswith("export ")]
    words = shell.tokens(" ".join([*exports, test.command.removesuffix(command)]))
    pairs = (shell.unquoted(word).split("=", 1) for word in words if shell.ASSIGNMENT.match(word) and "$" not in word)
    return {pair[0]: pair[1] for pair in pairs}, command


def without_checks(script: str) -> str:
    """A linter that fails must not keep Miracle from starting. Empty if nothing is left but talk."""
    kept = "\n".join(block for block in _blocks(script) if not _is_aside(block))
    is_idle = all(_IDLE.match(command) for command in commands(kept)) and not re.search(r">|\btee\b", kept)
    return "" if is_idle else kept


def exported(script: str) -> list[str]:
    """The variables that it sets for later steps."""
    return re.findall(r"\b([A-Za-z_]\w*)=.*>> *[\"']?\$\{?GITHUB_ENV", script)


def _is_aside(block: str) -> bool:
    """A check, or a line that only tells a value to other steps, which are not carried over if they read it."""
    if "\n" not in block and re.search(r"::set-output|GITHUB_(OUTPUT|STEP_SUMMARY)", block):
        return not any(installs(block, ecosystem) for ecosystem in _INSTALLS)
    return bool(found := commands(block)) and all(map(_is_check, found))


def _starts(pattern: str, command: str) -> bool:
    return bool(re.match(rf"(?:{pattern})(?: |$)", command[:500]))


def _is_check(command: str, ecosystem: str = "") -> bool:
    return ecosystem not in ("python", "go", "cargo") and bool(_CHECKS.search(_deed(command)))


def _deed(command: str) -> str:
    """The words that say what a command does: no flags or addresses, and nothing of what it installs or prints."""
    if any(_starts(pattern, command) for pattern in (*_INSTALLS.values(), "echo|printf|mkdir|chmod|export")):
        return ""
    return " ".join(word for word in command.split() if not word.startswith("-") and "://" not in word)


def _steps(script: str) -> list[str]:
    return [" ".join(step) for step in shell.steps(_uncommented(script))]


def _bare(step: str) -> str:
    lead_in = _LEAD_IN.match(f"{step} ")
    return step[lead_in.end() if lead_in else 0 :]


def _uncommented(script: str) -> str:
    return re.sub(r"(?m)^\s*#.*$", "", script)


def _depth(block: str) -> int:
    words = shell.tokens(_uncommented(block))
    firsts = [word for word, last in zip(words, ["\n", *words], strict=False) if last in _BEFORE_A_COMMAND]
    return sum(word in _OPENERS for word in firsts) - sum(word in _CLOSERS for word in firsts)


def _blocks(script: str) -> Iterator[str]:
    """Lines, or runs of lines that only make sense together."""
    block = ""
    for line in script.splitlines():
        block += f"{line}\n"
        open_text = [word for word in re.findall(r"(?<!<)<<-? ?[\"']?(\w+)", block) if f"\n{word}\n" not in block]
        in_quotes = {"'", '"'} & set(shell.tokens(re.sub(r"(?m)(^|\s)#.*$", "", block)))
        if not (open_text or in_quotes or line.rstrip().endswith(("\\", "&&", "||", "|")) or _depth(block) > 0):
            yield block.rstrip()
            block = ""
    if block:
        yield block.rstrip()
