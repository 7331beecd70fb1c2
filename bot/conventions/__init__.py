"""What a repository asks of a contribution, read from its files and its history. None of its code is run."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.conventions.disclosure import Disclosure, asked_disclosure
from bot.conventions.documents import guides, policies, pull_template
from bot.conventions.files import Files
from bot.conventions.history import style_of_history
from bot.conventions.linters import with_linters
from bot.conventions.prose import passages
from bot.conventions.sign_off import needs_sign_off
from bot.conventions.style import Style


@dataclass(frozen=True)
class Conventions:
    signs_off: bool = False
    style: Style = Style()  # noqa: RUF009
    template: str = ""  # For a pull request's description.
    disclosure: Disclosure | None = None  # Of AI work, if that is asked for.


def read_conventions(files: Files, history: Sequence[str], default_branch: Files | None = None) -> Conventions:
    """`history` holds people's recent commit messages. GitHub takes the template from the default branch."""
    template = (default_branch and pull_template(default_branch)) or pull_template(files)
    texts = [*map(files.text, dict.fromkeys([*policies(files), *guides(files)])), template]
    said = [passage for text in texts for passage in passages(text)]
    return Conventions(
        signs_off=needs_sign_off(files, said, history),
        style=with_linters(style_of_history(history), files, said),
        template=template,
        disclosure=asked_disclosure(said),
    )
