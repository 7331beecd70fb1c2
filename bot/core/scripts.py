"""Makes a failing line of a user's command count. Left alone, a shell reports only how the last line ended."""

import re


def stopping_at_failure(command: str) -> str:
    """As a workflow's `run` does."""
    return f"set -e; {command}"


def remembering_failure(command: str) -> str:
    """Run every line, and end as the first failing one did. A later line may write the report of tests that failed.

    This needs bash. A command that says `set +e` or reads `$?` is left to decide for itself.
    """
    if not has_several_lines(command) or re.search(r"\bset +\+\w*e|\$\?", command):
        return command
    remember = """[ -z "$BASH_VERSION" ] || trap 'miracle_failed=${miracle_failed:-$?}' ERR"""
    return f'{remember}; {command}\n\nexit "${{miracle_failed:-$?}}"'


def has_several_lines(command: str) -> bool:
    return "\n" in command.replace("\\\n", "").strip()
