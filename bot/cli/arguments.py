"""The command line: its flags, the files that they name, and its errors."""

import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from bot import __version__
from bot.core.errors import SetupError
from bot.core.markdown import log_line

MAX_ISSUE_BYTES = 1_000_000


def parse_arguments(arguments: Sequence[str] | None) -> Namespace:
    parser = ArgumentParser(prog="miracle", description="Fixes an issue, and proves it with the project's own tests.")
    parser.add_argument("--version", action="version", version=f"miracle {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    shared = ArgumentParser(add_help=False)
    flags = shared.add_argument_group("shared options")
    flags.add_argument("--repo", type=Path, metavar="DIR", help="the checkout (default: the current folder)")
    flags.add_argument("--out", type=Path, metavar="DIR", help="where the results go (default: a temporary folder)")
    flags.add_argument("--config", metavar="F", help="settings (default: .github/miracle.yml, as committed)")
    flags.add_argument("--model", metavar="NAME", help="the model's name")
    flags.add_argument("--sandbox", type=str.lower, choices=["bubblewrap", "docker", "none"], help="where code runs")
    flags.add_argument("--test-command", metavar="CMD", help="a command that writes JUnit to {report}, or prints TAP")
    flags.add_argument("--max-requests", type=_number, metavar="N", help="the most model requests")

    def command(name: str, purpose: str) -> ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, parents=[shared])

    fix = command("fix", "fix an issue in a copy of the checkout, and prove the patch")
    _add_issue(fix)
    fix.add_argument("--issue", type=_number, metavar="N", help="read the issue from GitHub")
    fix.add_argument("--plan", type=Path, metavar="F", help="carry out this plan: a file, or a template's name")
    fix.add_argument("--var", action="append", default=[], metavar="NAME=VALUE", help="set a variable of the plan")
    fix.add_argument("--dry-run", action="store_true", help="stop after the plan; the next run uses it")
    fix.add_argument("--apply", action="store_true", help="apply the patch to the checkout, unless it failed")
    fix.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    fix.add_argument("--approve", action="append", default=[], metavar="ID", help="allow a request, and resume")
    fix.add_argument("--replay", type=Path, metavar="F", help="take the model's replies from a transcript")

    verify = command("verify", "prove a patch or the working tree, with no model")
    verify.add_argument("--base", default="HEAD", metavar="REF", help="compare with the merge base of REF and HEAD")
    verify.add_argument("--patch", type=Path, metavar="F", help="prove this patch on HEAD (- for standard input)")

    event = command("event", "handle the GitHub event that the runner's variables describe")
    event.add_argument("--mode", type=str.lower, choices=["all", "work", "publish", "verify"], default="all")
    event.add_argument("--issue", type=_number, metavar="N", help="the issue to fix, for workflow_dispatch")
    event.add_argument("--base", dest="target", metavar="BRANCH", help="the branch that new pull requests target")

    locate = command("locate", "list the files that an issue is likely to be about, with no model")
    _add_issue(locate)
    locate.add_argument("--json", action="store_true", help="print a list of {path, score}")

    maintain = command("maintain", "run the chores that the settings list")
    maintain.add_argument("chores", nargs="*", metavar="CHORE", help="run only these, by name or kind")
    command("backlog", "print the issues that are waiting, as a job matrix")

    memory = command("memory", "list or forget lessons")
    memory.add_argument("action", nargs="?", type=str.lower, choices=["list", "forget"], default="list")
    memory.add_argument("ids", nargs="*", metavar="ID", help="the lessons to forget")
    memory.add_argument("--all", action="store_true", help="forget every lesson")
    memory.add_argument("--faded", action="store_true", help="also list lessons that are no longer used")
    memory.add_argument("--local", action="store_true", help="leave out the action's lessons on `origin`")
    memory.add_argument("--json", action="store_true", help="print the list as JSON")

    mcp = command("mcp", "serve the tools and the proof to an editor's agent, over standard input and output")
    mcp.add_argument("--apply", action="store_true", help="offer the `apply` tool, which changes the checkout")
    mcp.add_argument("--approve", action="append", default=[], metavar="ID", help="allow a request")

    init = command("init", "try this project in the sandbox, and write the workflow that works for it")
    init.add_argument("--action", metavar="OWNER/REPO@REF", help="the action (default: where Miracle came from)")
    init.add_argument("--job", metavar="FILE[:JOB]", help="the CI job to take facts from (default: the tests')")
    form = init.add_mutually_exclusive_group()
    form.add_argument("--public", dest="private", action="store_false", default=None, help="write the two-job form")
    form.add_argument("--private", action="store_true", default=None, help="write the one-job form")
    init.add_argument("--dry-run", action="store_true", help="print the files, and write nothing")
    init.add_argument("--no-run", action="store_true", help="write the files without trying them")
    init.add_argument("--force", action="store_true", help="replace a workflow that is there")

    doctor = command("doctor", "check the settings, key, model, token, sandbox and test command")
    doctor.add_argument(
        "--compare", action="store_true", help="also test without the sandbox, and explain what differs"
    )

    command("demo", "fix a small bundled project")
    if not (sys.argv[1:] if arguments is None else arguments):
        parser.exit(2, parser.format_help())
    return parser.parse_args(arguments)


def overrides(options: Namespace) -> dict[str, object]:
    """The settings that flags and the environment give."""
    return {
        "model.name": options.model or os.environ.get("MIRACLE_MODEL", "").strip(),
        "test.command": options.test_command,
        "sandbox.kind": options.sandbox,
        "budget.requests": options.max_requests,
        "pull_request.base": vars(options).get("target"),
    }


def _add_issue(parser: ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", metavar="TEXT", help="the issue, in words")
    parser.add_argument(
        "--issue-file", type=Path, metavar="F", help="read the issue from a file (- for standard input)"
    )


def _number(text: str) -> int:
    digits = text.strip().removeprefix("#")
    if not digits.isdecimal() or int(digits) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(digits)


def read_input(path: Path, flag: str, limit: int) -> bytes:
    """Read the file that a flag names, or standard input for `-`."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise SetupError(f"{path} cannot be read ({error.strerror}). Give {flag} the path of a file.") from None
    if len(content) > limit:
        raise SetupError(f"{path} is larger than {limit:,} bytes, the most that {flag} takes. Shorten it.")
    if flag == "--patch" and b"\0" in content[:4]:  # Its lines may be in any encoding, but git must read its headers.
        raise _not_utf8(path, ", or write it with `git diff --binary --output=FILE`")
    return content


def _not_utf8(path: Path, other_remedy: str = "") -> SetupError:
    name = "Standard input" if str(path) == "-" else path
    return SetupError(f"{name} is not UTF-8 text. Save it as UTF-8{other_remedy}.")


def typed_issue(options: Namespace) -> str:
    """Return the text of the issue file, followed by the words on the command line."""
    content = read_input(options.issue_file, "--issue-file", MAX_ISSUE_BYTES) if options.issue_file else b""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise _not_utf8(options.issue_file) from None
    if "\0" in text:
        raise _not_utf8(options.issue_file)
    words = options.text or ""
    if words.encode(errors="replace").decode() != words:
        raise SetupError("The issue's text is not UTF-8. Set the terminal to UTF-8, or give --issue-file.")
    lines = re.sub(r"\r\n?", "\n", text).removesuffix("\n")
    return f"{lines}\n\n{words}".strip()


def print_error(message: str) -> None:
    print(*map(log_line, f"miracle: {message}".splitlines()), sep="\n", file=sys.stderr)
