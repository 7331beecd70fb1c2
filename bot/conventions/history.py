"""What a project's recent commits show of its style."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bot.conventions.style import HEAD, TAG, TYPES, Case, Style
from bot.git import Git

_COMMITS = 64  # As many as Miracle's clone fetches.
_BOT = re.compile(r"(?i)\bbot\b|dependabot|renovate|github.actions|pre-commit.ci|semantic-release|weblate")
_MADE_BY_A_TOOL = re.compile(
    r"(?i)(revert|merge|fixup!|squash!) |(initial|first) commit|((release|version|bump\w*|prepare|to|for):? )*v?\d+\.\d"
)
_TYPED = re.compile(r"(?i)(fix|feat|chore|refactor|perf)(\(.*\))?!?: ")
_NUMBERED = re.compile(r"(?i)(\[?(?:(?:fix\w*|close\w*|issue) )?(?:#|gh-))\d+((?:\]|:| --?) )")


def recent_history(git: Git, commit: str) -> list[str]:
    """Return the messages that people wrote, newest first."""
    options = ("-z", "--no-merges", "--no-show-signature", f"-{_COMMITS}", "--format=%an <%ae>%n%B")
    entries = (
        each.partition("\n") for each in git.run("log", *options, commit, "--").decode(errors="replace").split("\0")
    )
    messages = [message.strip() for author, _, message in entries if not _BOT.search(author)]
    messages = [each for each in messages if each and not _MADE_BY_A_TOOL.match(each)]
    return messages[:-1] if len(messages) > 3 else messages  # A first commit seldom follows the later style.


def mostly(facts: Iterable[object], share: float, fewest: int = 3) -> bool:
    counts = Counter(map(bool, facts))
    return counts[True] >= max(fewest, share * counts.total())


def style_of_history(messages: Sequence[str]) -> Style:
    titles = [re.sub(r" \(#\d+\)$", "", message.partition("\n")[0]) for message in messages]
    style, marked = _form(titles)
    subjects = [_subject(title) for title in marked]
    words = [each for each in subjects if re.match(r"[A-Za-z][a-z]+ ", each)]
    case: Case = "upper" if mostly((each[0].isupper() for each in words), 0.85, 5) else ""
    case = "lower" if mostly((each[0].islower() for each in words), 0.8, 5 if style == Style() else 3) else case
    stops = [title.endswith(".") for title in marked]
    full_stop = True if mostly(stops, 0.8, 5) else False if mostly((not each for each in stops), 0.9, 5) else None
    examples = [each for each in marked if 20 < len(each) < 73 and not re.search(r"(?i)bump|release|deps", each)]
    if style == Style():
        style = Style(is_plain=mostly((not _TYPED.match(title) for title in titles), 0.9, 20))
    else:
        style = replace(style, examples=tuple(examples[:3]))
    return replace(style, case=case, full_stop=full_stop)


def _form(titles: Sequence[str]) -> tuple[Style, Sequence[str]]:
    """Return how titles start, and those that start so."""
    heads = {title: found["type"] for title in titles if (found := HEAD.match(title))}
    tags = {title: found[1] for title in titles if (found := TAG.match(title))}
    numbered = {title: f"{found[1]}{{}}{found[2]}" for title in titles if (found := _NUMBERED.match(title))}
    typed = [title for title in titles if heads.get(title) in TYPES]
    # `docs:` and `test:` are also the names of areas.
    has_heads = mostly((title in heads for title in titles), 0.6)
    if (
        has_heads
        and mostly((title in typed for title in heads), 0.7)
        and {"fix", "feat", "chore"} & set(heads.values())
    ):
        own = [name for name, count in Counter(heads.values()).items() if count > 1 and name.isalpha()]
        has_scopes = mostly(("(" in title.partition(":")[0] for title in typed), 0.95, 5)
        return Style(types=tuple(dict.fromkeys([*TYPES, *own])), scope="required" if has_scopes else "optional"), typed
    if mostly((title in tags for title in titles), 0.6):
        return Style(tags=_commonest(tags.values())), [title for title in titles if title in tags]
    for form in _commonest(numbered.values()):
        if mostly((numbered.get(title) == form for title in titles), 0.25, 4):
            return Style(numbered=form), [title for title in titles if title in numbered]
    if has_heads:
        return Style(areas=_commonest(heads.values())), [title for title in titles if title in heads]
    return Style(), titles


def _commonest(words: Iterable[str]) -> tuple[str, ...]:
    return tuple(word for word, _ in Counter(words).most_common())


def _subject(title: str) -> str:
    found = _NUMBERED.match(title) or HEAD.match(title) or TAG.match(title)
    return title[found.end() :] if found else title
