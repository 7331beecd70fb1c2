"""Which files hold structured data, and in which format."""

import re

_FORMATS = {
    "json": r"\.(jsonc?|ipynb|geojson|webmanifest|jsonld|avsc|arb|har)$|(^|/)(composer|pipfile|flake|deno)\.lock$",
    "lines": r"\.(jsonl|ndjson)$",
    "toml": r"\.toml$|(^|/)(pipfile|(cargo|poetry|uv|pdm)\.lock)$",
    "yaml": r"\.(ya?ml|cff)$|(^|/)\.(clang-format|clang-tidy|yamllint)$",
    "xml": r"\.(xml|xsd|xslt?|svg|(cs|vb|fs|vcx)proj|xaml|resx|nuspec|wsdl|xli?ff?)$",
    "strict ini": r"(^|/)(setup\.cfg|(tox|pytest|\.?mypy|alembic)\.ini|\.(flake8|coveragerc|pylintrc|isort\.cfg))$",
}
# These names are used for many formats and dialects, so only the file's earlier content can tell.
_LIKELY_FORMATS = {
    "ini": r"\.(ini|cfg|editorconfig|desktop)$",
    "xml": r"\.(config|props|targets|plist|ui|qrc|xib|storyboard|xhtml|rss|atom|kml|gpx|fxml|iml)$",
    "json": r"(^|/)\.(babel|swc|jshint)rc$",
}


def data_format(path: str) -> str | None:
    return _match(_FORMATS, path)


def likely_data_format(path: str) -> str | None:
    return _match(_FORMATS, path) or _match(_LIKELY_FORMATS, path)


def _match(formats: dict[str, str], path: str) -> str | None:
    return next((name for name, pattern in formats.items() if re.search(pattern, path, re.IGNORECASE)), None)
