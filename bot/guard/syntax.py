"""Whether a file parses. Nothing in it is run."""

import configparser
import json
import re
import tomllib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from xml.parsers import expat

import yaml

from bot.languages import LANGUAGES, syntax_of
from bot.languages.data_files import data_format, likely_data_format
from bot.workspace.encodings import as_utf8, is_plain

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
    return added_syntax_error(path, None, content)


def added_syntax_error(path: str, old: bytes | None, new: bytes) -> str | None:
    """The error in a file that is new or that parsed before. It is held to the strictest dialect that it met then."""
    name = path.lower()
    if is_sample(path, new, old):
        return None
    kind = likely_data_format(name) if old else data_format(name)
    if not kind:
        check = partial(_error, partial(syntax_of(name).check, name))
        return error if (error := check(new)) and not (old and check(old)) else None
    old, new = as_utf8(path, old or b""), as_utf8(path, new)
    if not is_plain(old):  # Its encoding is not known here, but its structure is in ASCII.
        old, new = (each.decode("latin-1").encode() for each in (old, new))
    if not new.strip():
        needs_content = kind in ("json", "xml") and not _JSONC_PATH.search(name)
        return "line 1: the file is empty" if needs_content and old.strip() else None
    dialects = [partial(_error, parse) for parse in _dialects(kind, name, new)]
    if not (error := dialects[0](new)) or not old.strip():
        return error
    return next((check(new) for check in dialects if not check(old)), None)


def is_sample(path: str, content: bytes, old: bytes | None = None) -> bool:
    """Whether this file is a template, or lies where files are broken on purpose.

    Tags that `old` had too excuse nothing: if it parsed, they are in its strings.
    """
    name = path.lower()
    may_be_template = likely_data_format(name) in ("yaml", "xml", "ini", "strict ini") or _TEMPLATE_PATH.search(name)
    tags = len(_TEMPLATE_TAG.findall(content)) if may_be_template else 0
    had = len(_TEMPLATE_TAG.findall(old or b"")) if tags and not _TEMPLATE_PATH.search(name) else 0
    return bool(_SAMPLE_PATH.search(name)) or tags > had


def _error(parse: Callable[[bytes], object], content: bytes) -> str | None:
    try:
        parse(content)
    except (RecursionError, MemoryError):  # The parser's limit, which the file's own reader may not have.
        return None
    except (SyntaxError, ValueError, yaml.YAMLError, expat.ExpatError, configparser.Error) as error:
        return _describe(error)
    return None


def _dialects(kind: str, name: str, content: bytes) -> Sequence[Callable[[bytes], object]]:
    """The parsers of a format, the strictest first."""
    has_comments = _JSONC_PATH.search(name) or b'"compilerOptions"' in content
    parsers: dict[str, Sequence[Callable[[bytes], object]]] = {
        "json": [_check_jsonc] if has_comments else [_check_json, _check_jsonc],
        "lines": [_check_json_lines],
        "toml": [_check_toml],
        "yaml": [_check_yaml],
        "xml": [_check_xml],
        "ini": [_check_ini],
        "strict ini": [partial(_check_ini, strict=True), _check_ini],
    }
    return parsers[kind]


def _check_json(content: bytes) -> None:
    json.loads(content.decode("utf-8-sig"), parse_int=str)


def _check_jsonc(content: bytes) -> None:
    text = content.decode("utf-8-sig")
    for allowed in (_JSON_COMMENT, _TRAILING_COMMA):
        text = allowed.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)
    if text.strip():
        json.loads(text, parse_int=str)


def _check_json_lines(content: bytes) -> None:
    for number, line in enumerate(content.split(b"\n"), 1):
        if line.strip() and (error := _error(_check_json, line)):
            raise ValueError(f"line {number}: {error.removeprefix('line 1: ')}")


def _check_yaml(content: bytes) -> None:
    """Read only the events. Building values would fail on an application's own tags."""
    anchors = set()
    for event in yaml.parse(_INNER_TAB.sub(b" ", content), Loader=yaml.SafeLoader):
        if isinstance(event, yaml.AliasEvent) and event.anchor not in anchors:
            raise ValueError(f"line {getattr(event.start_mark, 'line', 0) + 1}: there is no anchor &{event.anchor}")
        anchors.add(getattr(event, "anchor", None))


def _check_ini(content: bytes, *, strict: bool = False) -> None:
    """Outside Python's dialect, a key may be repeated and may come before the first section."""
    text = content.decode("utf-8-sig")
    parser = configparser.ConfigParser(interpolation=None, strict=strict)
    try:
        parser.read_file(text.split("\n") if strict else ["[top]", *text.split("\n")])
    except configparser.Error as error:
        number = getattr(error, "lineno", None) or getattr(error, "errors", [(1, "")])[0][0]
        is_repeated = isinstance(error, configparser.DuplicateOptionError | configparser.DuplicateSectionError)
        problem = "this name is there twice" if is_repeated else "expected a [section], or a key and its value in one"
        raise ValueError(f"line {number - (not strict)}: {problem}") from None


def _check_toml(content: bytes) -> None:
    """TOML 1.1 allows line breaks and a last comma in an inline table, which `tomllib` may not know."""
    text = content.decode("utf-8-sig")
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

    parser = expat.ParserCreate("utf-8" if is_plain(content) else None)  # It is converted, whatever it declares.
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
