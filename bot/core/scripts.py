"""Makes a failing line of a user's command count. Left alone, a shell reports only how the last line ended."""

import re

# The trap on EXIT carries a failure past `exit 0` and out of a subshell. The user's own trap is not replaced.
_ON_FAILURE = 'miracle_failed=${miracle_failed:-$?}; [ -n "$(trap -p EXIT)" ] || trap "exit $miracle_failed" EXIT'
# `pytest || [ $? = 5 ]` speaks only for its own line.
_DECIDES_ITSELF = re.compile(r"(?m)\bset +\+\w*e|^(?:(?!\|\|).)*\$\?")


def stopping_at_failure(command: str) -> str:
    """As a workflow's `run` does."""
    return f"set -e; {command}"


def remembering_failure(command: str) -> str:
    """Run every line, and end as the first failing one did. A later line may write the report of tests that failed.

    This needs bash. A command that says `set +e` or reads `$?` other than after `||` is left to decide for itself.
    """
    if not has_several_lines(command) or _DECIDES_ITSELF.search(command):
        return command
    remember = f"""[ -z "$BASH_VERSION" ] || {{ set -E; trap '{_ON_FAILURE}' ERR; }}"""
    return f'{remember}; {command}\n\nexit "${{miracle_failed:-$?}}"'


def has_several_lines(command: str) -> bool:
    return "\n" in command.replace("\\\n", "").strip()
