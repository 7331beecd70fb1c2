"""The messages that start a conversation, or start it again when it has grown too long."""

from collections.abc import Iterator

from bot.agent.conversation import recent_turns
from bot.agent.scaffold import describe_tests
from bot.agent.tools import current_tree
from bot.agent.work import RunContext, State, Work
from bot.core.rendering import render
from bot.core.text import excerpt
from bot.llm.protocol import Item, Message
from bot.locate import brief, readable_files
from bot.workspace import Tree

BRIEF_TOKENS = 3500
TASK_CHARACTERS = 30_000


def opening(bench: RunContext, work: Work, earlier: str, tests_exist: bool) -> list[Item]:
    text = render(
        "prompts/task.md",
        task=excerpt(bench.task, TASK_CHARACTERS),
        runner=describe_tests(bench),
        brief=brief(bench.task, readable_files(bench.workspace, bench.start), BRIEF_TOKENS),
        existing_patch=diff_text(bench, bench.base, bench.start),
        given=diff_text(bench, bench.start, work.given or bench.start),
        plan=work.plan,
        earlier=earlier,
        lessons=bench.recall(None),
        tests_exist=tests_exist,
    )
    return [Message(role="system", text=render("prompts/system.md")), Message(text=text)]


def compactions(bench: RunContext, work: Work, state: State) -> Iterator[list[Item]]:
    """Ever shorter conversations that say where the work stands. Code knows that, so it costs no request."""
    system, latest = work.conversation[0], work.conversation[-1]
    recent = recent_turns(work.conversation, 6)
    lessons = bench.recall(None)
    for room in (8000, 1500):
        text = render(
            "prompts/compacted.md",
            task=excerpt(bench.task, room * 2),
            runner=describe_tests(bench),
            plan=work.plan,
            state=state,
            lessons=excerpt(lessons, room // 2),
            patch=excerpt(diff_text(bench, bench.start, current_tree(bench, work)), room),
            recent=recent,
            advice=latest.text if recent and isinstance(latest, Message) else "",
            room=room // 8,
        )
        yield [system, Message(text=text)]


def diff_text(bench: RunContext, old: Tree, new: Tree) -> str:
    return bench.workspace.compare(old, new).diff.decode(errors="replace") if old != new else ""
