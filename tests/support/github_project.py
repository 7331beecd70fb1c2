"""A shell project whose suite takes milliseconds, so that hundreds of whole runs stay affordable."""

from tests.support.model import call, plan, submit

SETTINGS = "test: {command: 'sh check {report}', strength_seconds: 0}\n"
_CHECK = """. ./calc.sh
status=0
{
  echo '<testsuite>'
  for test in tests/*.sh; do
    if (. "./$test") >&2; then failure=; else failure='<failure message="wrong"/>' status=1; fi
    echo "<testcase name='$(basename "$test" .sh)'>$failure</testcase>"
  done
  echo '</testsuite>'
} > "$1"
exit $status
"""
BUGGY = "add() { echo $(($1 - $2)); }\n\n\n\n\ndouble() { echo $(($1 * 2)); }\n"
FIXED = BUGGY.replace("$1 - $2", "$1 + $2")
NEW_TEST = '[ "$(add 2 3)" = 5 ]\n'
SHELL_CALC = {
    ".github/miracle.yml": SETTINGS,
    "check": _CHECK,
    "calc.sh": BUGGY,
    "tests/test_double.sh": '[ "$(double 4)" = 8 ]\n',
}
FIX_FILES = {"calc.sh": FIXED, "tests/test_add.sh": NEW_TEST}


def write(path, content):
    return call("write", path=path, content=content)


def fix(*more, **submission):
    """One reply that plans, tests, fixes and submits."""
    tests = [write("tests/test_add.sh", NEW_TEST), call("submit_tests")]
    return [plan(), *tests, call("edit", path="calc.sh", old="$1 - $2", new="$1 + $2"), *more, submit(**submission)]


def chore(*changes):
    """One reply that changes files and adds no test."""
    return [
        plan(kind="chore"),
        call("submit_tests", reason="Only text changes."),
        *changes,
        submit("Tidy up", "Tidied."),
    ]


def give_up(**fields):
    return [call("give_up", reason="I cannot find the cause.", **fields)]


def meanwhile(action, reply):
    """Something happens while the model is thinking."""

    def answer(request):
        action()
        return reply

    return answer


def adding(name):
    """A patch that adds a file."""
    header = f"diff --git a/{name} b/{name}\nnew file mode 100644\n--- /dev/null\n+++ b/{name}\n"
    return f"{header}@@ -0,0 +1 @@\n+a\n".encode()
