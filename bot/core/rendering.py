"""Renders prompts, reports and comments from the templates that ship with the package."""

import threading
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from bot.core import markdown
from bot.core.text import counted, excerpt, one_line

if TYPE_CHECKING:
    from jinja2 import Environment

_FILTERS = (
    *(markdown.text, markdown.prose, markdown.quoted, markdown.code, markdown.fenced, markdown.cell),
    *(excerpt, one_line, counted),
)


def template_path(name: str) -> Path:
    return Path(str(files("bot.templates") / name))


def render(template: str, /, **values: object) -> str:
    return _environment().get_template(template).render(values).strip()


def compile_ahead(*templates: str) -> None:
    """Compile templates in the background, while the caller waits for something else."""
    threading.Thread(target=lambda: [_environment().get_template(name) for name in templates], name="templates").start()


@cache
def _environment() -> "Environment":
    from jinja2 import FileSystemLoader, StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    environment = SandboxedEnvironment(
        loader=FileSystemLoader(template_path("")), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update({function.__name__: function for function in _FILTERS})
    return environment
