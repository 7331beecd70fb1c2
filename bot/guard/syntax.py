"""Whether a file parses. Nothing in it is run."""

import json
import re
import tomllib
from contextlib import suppress
from pathlib import PurePosixPath
from xml.parsers import expat

import yaml

from bot.languages import LANGUAGES, syntax_of

# Files named .json that may have comments and trailing commas.
_GENERAL_NAMES = r"\.[^/]*|devcontainer|renovate|appsettings[^/]*|launchsettings|cspell|language-configuration"
_JSONC_NAMES = "|".join([_GENERAL_NAMES, *(name for language in LANGUAGES for name in language.syntax.jsonc_names)])
_JSONC_PATH = re.compile(rf"\.jsonc$|(^|/)\.(vscode|devcontainer)/|(^|/)({_JSONC_NAMES})\.json$")
_STRING = r'("(?:[^"\\\n]|\\.)*"?)'
_JSON_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])")
_INNER_TAB = re.compile(rb"(?<=\S)\t+")  # YAML allows it, but PyYAML does not.
_OPEN_INLINE_TABLE = re.compile(r"(?m)= *\{[^}\n]*$|, *\}")
_TEMPLATE_TAG = re.compile(rb"(?<!\$)\{\{|\{%|<%")
_TEMPLATE_PATH = re.compile(r"template|(^|/)(generators?|blueprints?|scaffolds?|skeleton)/|\.(tmpl|tpl)\.")
# Files here are broken on purpose, or are templates.
_SAMPLE_PATH = re.compile(
    r"\{\{|(^|/)(fixtures?|__fixtures__|testdata|test_data)/"
    r"|(^|/)tests?/(.*/)?(data/|errors?/|compile.fail/|(?!test_)[^/]*(invalid|broken|malformed))"
)


def syntax_error(path: str, content: bytes) -> str | None:
    """Return the first error with its line. None if the file parses, or if its type is not checked."""
    name = path.lower()
    if is_sample(path, content):
        return None
    try:
        _check(name, content)
    except (RecursionError, MemoryError):  # The parser's limit, which the file's own reader may not have.
        return None
    except (SyntaxError, ValueError, yaml.YAMLError, expat.ExpatError) as error:
        return _describe(error)
    return None


def is_sample(path: str, content: bytes) -> bool:
    """Whether this file is a template, or lies where files are broken on purpose."""
    name = path.lower()
    may_be_template = name.endswith((".yml", ".yaml", ".xml")) or _TEMPLATE_PATH.search(name)
    return bool(_SAMPLE_PATH.search(name) or (may_be_template and _TEMPLATE_TAG.search(content)))


def _check(name: str, content: bytes) -> None:
    match PurePosixPath(name).suffix:
        case ".json" | ".jsonc":
            _check_json(name, content.decode("utf-8-sig"))
        case ".toml":
            _check_toml(content.decode("utf-8-sig"))
        case ".yml" | ".yaml":  # Read only the events. Building values would fail on an application's own tags.
            for _ in yaml.parse(_INNER_TAB.sub(b" ", content), Loader=yaml.SafeLoader):
                pass
        case ".xml" | ".xsd" | ".xsl" | ".xslt" | ".svg" | ".csproj" if content.strip():
            _check_xml(content)
        case _:
            syntax_of(name).check(name, content)


def _check_json(name: str, text: str) -> None:
    if _JSONC_PATH.search(name) or '"compilerOptions"' in text:
        for allowed in (_JSON_COMMENT, _TRAILING_COMMA):
            text = allowed.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)
    if text.strip():
        json.loads(text, parse_int=str)


def _check_toml(text: str) -> None:
    """TOML 1.1 allows line breaks and a last comma in an inline table, which `tomllib` may not know."""
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        may_be_newer = re.search("inline table|initial character for a key part", str(error))
        if not (may_be_newer and _OPEN_INLINE_TABLE.search(text) and text.count("{") == text.count("}")):
            raise


def _check_xml(content: bytes) -> None:
    """Stop at the first entity that the file declares, so that none is ever expanded."""

    def stop(*_: object) -> None:
        raise ValueError

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = stop
    with suppress(ValueError, LookupError):  # Also raised for an encoding that expat lacks.
        parser.Parse(content, True)


def _describe(error: Exception) -> str:
    if isinstance(error, SyntaxError | json.JSONDecodeError) and error.lineno:
        return f"line {error.lineno}: {error.msg}"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    if isinstance(error, expat.ExpatError):
        return f"line {error.lineno}: {expat.ErrorString(error.code)}"
    if place := re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", str(error)):
        return f"line {place[2]}: {place[1]}"
    return str(error)
