"""The formatters that Miracle knows: their hooks, how scripts call them, and how a pinned release is installed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

INSTALL_FOLDER = '"$HOME/.miracle-formatters"'
# These run in an empty folder, and run no script of a package. A virtual environment may have no pip.
INSTALL_COMMANDS = {
    "pip": 'for pip in "python3 -m pip" pip3 "/usr/bin/python3 -m pip" "uv pip"; do '
    "$pip -V >/dev/null 2>&1 && break; done; "
    "PIP_RETRIES=0 PIP_TIMEOUT=5 UV_HTTP_RETRIES=0 $pip install --quiet --only-binary :all: --target . {0}",
    "npm": "npm install --prefix . --ignore-scripts --no-audit --no-fund --fetch-retries 0 --fetch-timeout 10000 {0}",
}
USE_INSTALLED = 'export PATH={0}/bin:{0}/node_modules/.bin:"$PATH" PYTHONPATH={0} NODE_PATH={0}/node_modules\n'

_PYTHON = r"\.(pyi?|ipynb)$"
_SCRIPTS = r"\.([cm]?[jt]sx?|vue|svelte|astro)$"
_WEB = rf"{_SCRIPTS}|\.(json[c5]?|s?css|less|html|mdx?|ya?ml|graphql)$"
_CHECK_OPTIONS = "--check|--check-only|--diff"


@dataclass(frozen=True)
class FormatTool:
    call: str  # The words that start it.
    hooks: str  # The ids of its pre-commit hooks.
    files: str  # A regex for the paths that it formats.
    writes: str = ""  # The option without which it changes no file.
    checks: str = _CHECK_OPTIONS  # A regex for the options with which it only reports.
    in_hook: str = ""  # The options that its hook adds.
    registry: Literal["pip", "npm", ""] = ""
    package: str = ""  # If it is not named like the program.
    fixes: str = ""  # For a linter: a regex for the options that make it fix. It exits 1 if complaints remain.
    takes_files: bool = True

    def writing(self, arguments: Sequence[str]) -> str:
        """The command with these arguments, in the form that changes files."""
        kept = [word for word in arguments if not re.fullmatch(self.checks, word) and word != self.writes]
        return " ".join(filter(None, [self.call, self.writes, *kept])).removesuffix(" --")

    def changes_files(self, arguments: Sequence[str]) -> bool:
        return not self.fixes or any(re.fullmatch(self.fixes, word) for word in arguments)

    def pinned(self, version: str, extras: Sequence[str]) -> list[str]:
        """The packages of a hook. One of its `additional_dependencies` may be the tool itself."""
        name = self.package or self.call.split()[0]
        if any(re.match(rf"{re.escape(name)}[@=\[]", extra) for extra in extras):
            return list(extras)
        return [f"{name}{'==' if self.registry == 'pip' else '@'}{version}", *extras] if version else []


_BIOME_WRITES = "--write|--fix|--apply(-unsafe)?"
TOOLS = (
    FormatTool("ruff format", "ruff-format", _PYTHON, in_hook="--force-exclude", registry="pip"),
    FormatTool(
        "ruff check", "ruff ruff-check", _PYTHON, in_hook="--force-exclude", registry="pip", fixes="--fix(-only)?"
    ),
    FormatTool("black", "black black-jupyter", r"\.pyi?$", registry="pip"),
    FormatTool("isort", "isort", r"\.pyi?$", "", f"{_CHECK_OPTIONS}|-c|--df", "--filter-files", "pip"),
    FormatTool("yapf", "yapf", r"\.py$", "-i", "--diff|-d|--in-place", registry="pip"),
    FormatTool("autopep8", "autopep8", r"\.py$", "-i", "--diff|-d|--exit-code|--in-place", registry="pip"),
    FormatTool("pyproject-fmt", "pyproject-fmt", r"(^|/)pyproject\.toml$", registry="pip"),
    FormatTool("mdformat", "mdformat", r"\.md$", registry="pip"),
    FormatTool("prettier", "prettier", _WEB, "--write", "--check|-c|--list-different|-l|-w", "--ignore-unknown", "npm"),
    FormatTool("biome format", "biome-format", _WEB, "--write", registry="npm", package="@biomejs/biome"),
    FormatTool(
        "biome check",
        "biome-check",
        _WEB,
        in_hook="--write",
        registry="npm",
        package="@biomejs/biome",
        fixes=_BIOME_WRITES,
    ),
    FormatTool("oxfmt", "oxfmt", _WEB, checks="--check|--list-different", registry="npm"),
    FormatTool("eslint", "eslint", _SCRIPTS, fixes="--fix"),
    FormatTool("dprint fmt", "dprint", _WEB),
    FormatTool("deno fmt", "deno-fmt", _WEB),
    FormatTool("gofmt", "gofmt go-fmt go-fmt-repo", r"\.go$", "-w", "-l|-d"),
    FormatTool("goimports", "goimports go-imports go-imports-repo", r"\.go$", "-w", "-l|-d"),
    FormatTool("gofumpt", "gofumpt go-fumpt go-fumpt-repo", r"\.go$", "-w", "-l|-d"),
    FormatTool("go fmt", "", r"\.go$"),
    FormatTool("cargo fmt", "fmt cargo-fmt rustfmt", r"\.rs$", takes_files=False),  # Only cargo knows the edition.
    FormatTool("rustfmt", "", r"\.rs$"),
    FormatTool(
        "clang-format",
        "clang-format",
        r"\.([ch](c|h|pp|xx)?|cu|mm?|proto)$",
        "-i",
        "--dry-run|-n|--?Werror",
        registry="pip",
    ),
    FormatTool("shfmt", "shfmt shfmt-src", r"\.(sh|bash)$", "-w", "-l|-d|--diff|--list|--write"),
    FormatTool(
        "rubocop", "rubocop", r"\.rb$", in_hook="--autocorrect --force-exclusion", fixes="-[aAx]|--auto-?correct.*"
    ),
    FormatTool("terraform fmt", "terraform_fmt", r"\.tf(vars)?$", checks="--?check|--?diff"),
    FormatTool("stylua", "stylua stylua-system stylua-github", r"\.lua$"),
)
# Checks that have a command of their own, each with the command that writes.
WRITING_FORMS = {"biome ci": "biome format", "dprint check": "dprint fmt"}


def _trim_lines(arguments: Sequence[str], path: str, content: bytes) -> bytes:
    """Two spaces end a line in Markdown, if the hook is told which files those are."""
    named = re.findall(r"--markdown-linebreak-ext[= ](\S+)", " ".join(arguments))
    suffixes = {suffix.lstrip(".").lower() for each in named for suffix in each.split(",")}
    keeps_breaks = bool(suffixes & {"*", path.rpartition(".")[2].lower()})

    def trimmed(line: bytes) -> bytes:
        text, end = line.removesuffix(b"\r"), b"\r" * line.endswith(b"\r")
        return text.rstrip() + b"  " * bool(keeps_breaks and text.strip() and text.endswith(b"  ")) + end

    return b"\n".join(map(trimmed, content.split(b"\n")))


def _end_with_one_newline(arguments: Sequence[str], path: str, content: bytes) -> bytes:
    text = content.rstrip(b"\r\n")
    return text and text + (b"\r\n" if b"\r\n" in content else b"\n")


# Most configurations have these hooks and few environments have their package, so Miracle does their work itself.
BUILT_IN: dict[str, Callable[[Sequence[str], str, bytes], bytes]] = {
    "trailing-whitespace": _trim_lines,
    "end-of-file-fixer": _end_with_one_newline,
}
