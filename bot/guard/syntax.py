"""Whether a file parses. Nothing in it is run."""

import json
import re
import tomllib
from pathlib import PurePosixPath

import yaml

from bot.languages import LANGUAGES, syntax_of

# Files named .json that may have comments and trailing commas.
_GENERAL_NAMES = r"\.[^/]*|devcontainer|renovate|appsettings[^/]*|launchsettings|cspell"
_JSONC_NAMES = "|".join([_GENERAL_NAMES, *(name for language in LANGUAGES for name in language.syntax.jsonc_names)])
_JSONC_PATH = re.compile(rf"\.jsonc$|(^|/)\.(vscode|devcontainer)/|(^|/)({_JSONC_NAMES})\.json$")
_STRING = r'("(?:[^"\\\n]|\\.)*"?)'
_JSON_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])")
_TEMPLATE_TAG = re.compile(rb"(?<!\$)\{\{|\{%|<%")
# Files here are broken on purpose, or are templates.
_SAMPLE_PATH = re.compile(
    r"\{\{|(^|/)(fixtures?|__fixtures__|testdata|test_data)/"
    r"|(^|/)tests?/(.*/)?(data/|errors?/|(?!test_)[^/]*(invalid|broken|malformed))"
)


def syntax_error(path: str, content: bytes) -> str | None:
    """Return the first error with its line. None if the file parses, or if its type is not checked."""
    name = path.lower()
    if _SAMPLE_PATH.search(name):
        return None
    try:
        _check(name, content)
    except (RecursionError, MemoryError):  # The parser's limit, which the file's own reader may not have.
        return None
    except (SyntaxError, ValueError, yaml.YAMLError) as error:
        return None if _is_template(name, content) else _describe(error)
    return None


def _check(name: str, content: bytes) -> None:
    match PurePosixPath(name).suffix:
        case ".json" | ".jsonc":
            _check_json(name, content.decode("utf-8-sig"))
        case ".toml":
            tomllib.loads(content.decode("utf-8-sig"))
        case ".yml" | ".yaml":  # Read only the events. Building values would fail on an application's own tags.
            for _ in yaml.parse(content, Loader=yaml.SafeLoader):
                pass
        case _:
            syntax_of(name).check(name, content)


def _check_json(name: str, text: str) -> None:
    if _JSONC_PATH.search(name):
        for allowed in (_JSON_COMMENT, _TRAILING_COMMA):
            text = allowed.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)
    if text.strip():
        json.loads(text, parse_int=str)


def _is_template(name: str, content: bytes) -> bool:
    may_be_one = name.endswith((".yml", ".yaml")) or "template" in name
    return may_be_one and _TEMPLATE_TAG.search(content) is not None


def _describe(error: Exception) -> str:
    if isinstance(error, SyntaxError | json.JSONDecodeError) and error.lineno:
        return f"line {error.lineno}: {error.msg}"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return str(error)
