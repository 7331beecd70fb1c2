"""What the name or the script of a CI job or step says that it does."""

import re

# Parts of patterns: jobs that run no tests, and jobs whose tests are not the project's main suite.
NO_TESTS = r"release|pypi|deploy|publish|lint|docs|typ(e|ing)|codeql|copilot"
OTHER_TESTS = r"e2e|end.to.end|integration|downstream|bench|fuzz|example|browser|playwright|cypress|smoke"
ANY_TESTS = re.compile(r"(?<![a-z])tests?(?![a-z])|make check", re.IGNORECASE)


def without_installs(script: str) -> str:
    return re.sub(r"\binstall\b[^&;\n]*|[^&;\n]*--version", "", script)
