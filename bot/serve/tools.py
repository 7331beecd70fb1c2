"""Carrying out the calls of the editor's agent. `calls.py` declares the tools."""

import json
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from bot.agent.calls import WORKSPACE_CALLS, Call, Refusal, parse
from bot.agent.tools import execute
from bot.agent.work import State, Stop
from bot.config.plan_file import plan_as_task, read_plan, template_plan
from bot.config.settings_file import SETTINGS_PATH
from bot.core.atomic import Content, change_files
from bot.core.errors import MiracleError, WriteError
from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.core.scratch import scratch_folder
from bot.core.task import Task
from bot.core.text import one_line
from bot.guard import assess_patch
from bot.llm.protocol import Json, ToolCall
from bot.locate import checkout_files, rank_files, readable_files
from bot.run.earlier import content_of, copy_of, taking_turns
from bot.run.job import Job, Progress
from bot.run.outputs import SAVED_EDITS, redacted_patch, rescued
from bot.run.report import render_report
from bot.run.results import error_result
from bot.run.solve import solve
from bot.run.verify import verify
from bot.serve import calls
from bot.serve.workspace import EditorSession
from bot.workspace import Patch, PathError, Workspace, apply_to_checkout, open_workspace, read_committed

SHOWN_FILES = 20
SHOWN_PATCH = 100_000
REPORT_BYTES = 12_000
LISTED_TESTS = 200
_SAVING = {"edit", "write", "delete", "run", "run_plan", "diff", "apply"}
_FIELDS = {"outcome", "verdict", "reason", "question", "files_modified", "tests_passed", "warnings", "approvals"}
_LISTS = {"fixed", "broken", "missing", "flaky", "already_failing", "findings"}


@dataclass(frozen=True)
class Answer:
    """What a call returns: text for a model and, for a proof, data for a program."""

    text: str
    failed: bool = False
    data: Json | None = None
    notes: tuple[str, ...] = ()  # Kept out of `text`, which may be a patch or JSON.


def _result_answer(result: Result, out: Path) -> Answer:
    """Describe a result. A bad verdict does not make the call fail: only the lack of a result does."""
    lists = result.proof.model_dump(mode="json", include=_LISTS)
    data = result.model_dump(mode="json", include=_FIELDS) | {
        "proof": {name: items[:LISTED_TESTS] for name, items in lists.items()},
        "steps": {step.id: step.status for step in result.plan.steps} if result.plan else {},
        "out": str(out),
    }
    text = render("mcp/result.md", result=result, report=render_report(result, limit=REPORT_BYTES), out=out)
    return Answer(text, failed=result.outcome not in (Outcome.VERIFIED, Outcome.PATCHED, Outcome.NO_CHANGE), data=data)


@dataclass
class ServerTools:
    """A method for each tool. The session opens at the first call that needs it, so the editor starts at once."""

    job: Job
    offered: tuple[type[Call], ...]
    approved: Collection[str]
    cancellable: Callable[[], AbstractContextManager[None]]
    _notes: list[str] = field(default_factory=list)  # For the agent, with the next answer.
    _session: EditorSession | None = None
    _saved: bytes = b""  # What this session last wrote to `SAVED_EDITS`. Only that may be written over.

    def answer(self, name: str, arguments: str) -> Answer:
        try:
            call = parse(ToolCall(id="", name=name, arguments=arguments), self.offered)
            method = self._use_workspace if isinstance(call, WORKSPACE_CALLS) else getattr(self, f"_{name}")
            answer: Answer = method(call)
        except (Refusal, PathError) as refusal:
            answer = Answer(f"Refused: {refusal}", failed=True)
        except Stop as stop:
            answer = Answer(render("mcp/approval.md", approvals=stop.approvals), failed=True)
        except Exception as error:  # One bad call must not end the server, and lose the agent's edits.
            answer = Answer(error_result(error).reason, failed=True)
        if self._session and name in _SAVING:  # Editors kill servers.
            try:
                self._save(self._session.edits()[0])
            except (MiracleError, OSError) as error:
                self._notes.append(f"Warning: the edits are not saved. {error_result(error).reason}")
        notes = tuple(dict.fromkeys(filter(None, self._notes)))
        self._notes.clear()
        return replace(answer, notes=notes)

    def close(self) -> None:
        """Save the edits, and close the session. If they cannot be saved, the error says what became of them."""
        session, self._session = self._session, None
        if not session:
            return
        path = self.job.out / SAVED_EDITS
        with closing(session):
            try:
                edits = session.edits()[0]
            except (MiracleError, OSError) as error:
                earlier = f" Those up to the last call that saved them are in {path}" * bool(self._saved)
                raise MiracleError(f"The edits cannot be read. {error_result(error).reason}{earlier}") from error
            try:
                self._save(edits)
            except WriteError as error:
                raise MiracleError(f"{error} {rescued(redacted_patch(edits.diff, self.job.secrets), path)}") from error
        if edits.changes:
            self._report(f"The edits made through the tools are in {path}")

    def _use_workspace(self, call: Call) -> Answer:
        session = self._current_session()
        if call.name == "run_tests":
            session.context.prover.start_base()
        with self.cancellable() if call.name == "run" else nullcontext():
            return Answer(execute(session.context, session.work, State.IMPLEMENT, call))

    def _locate(self, call: calls.Locate) -> Answer:
        if self._session:
            session = self._current_session()
            files = readable_files(session.workspace, session.edits()[0].tree)
        else:
            files = checkout_files(self.job.checkout)
        ranked = rank_files(call.issue, files)[:SHOWN_FILES]
        return Answer(json.dumps([{"path": file.path, "score": round(file.score, 4)} for file in ranked]))

    def _verify(self, call: calls.Verify) -> Answer:
        patch = self._patch_to_prove(call)
        with self.cancellable():
            result = verify(self.job, base=call.base, patch=patch)
        if result.base_commit and self._committed(SETTINGS_PATH, result.base_commit) != self._committed(SETTINGS_PATH):
            self._notes.append(f"Warning: {SETTINGS_PATH} differs on the base. The server's own settings were used.")
        return _result_answer(result, self.job.out)

    def _run_plan(self, call: calls.RunPlan) -> Answer:
        if call.template is not None:
            plan = template_plan(self._committed, call.template, call.variables)
        else:
            text = call.plan if isinstance(call.plan, str) else json.dumps(call.plan)
            plan = read_plan(text.encode(), "The plan", call.variables)
        session, edits = self._provable_edits()
        workspace = session.workspace
        start = workspace.tracked_tree()  # Where a run begins.
        untracked = (change.path for change in workspace.changes(start, edits.base) if change.status == "added")
        drafted = workspace.graft(start, edits.tree, [*edits.paths, *filter(plan.mentions, untracked)])
        task = Task(plan_as_task(plan), plan=plan, draft=workspace.compare(start, drafted).diff)
        with scratch_folder() as state, self.cancellable():
            job = replace(self.job, state=state)
            result = solve(task, job)
            if self.approved and result.outcome is Outcome.AWAITING_APPROVAL:
                result = solve(task, job, resume=True, approved=self.approved)
        if result.outcome is Outcome.PATCHED:
            outcome = workspace.apply(start, result.patch)
            session.take_files(outcome, workspace.compare(drafted, outcome).paths)
        self._notes.append(render("mcp/planned.md", taken=result.outcome is Outcome.PATCHED, patch=result.patch))
        return _result_answer(result, self.job.out)

    def _diff(self, call: calls.Diff) -> Answer:
        edits = self._edits()[1] if self._session else None
        if not (edits and edits.changes):
            return Answer("There are no edits that the checkout lacks.")
        with suppress(UnicodeDecodeError):
            if len(edits.diff) <= SHOWN_PATCH:
                return Answer(edits.diff.decode())
        self._save(edits)
        return Answer(f"The patch is too long to show, or is not UTF-8. It is in {self.job.out / SAVED_EDITS}")

    def _reset(self, call: calls.Reset) -> Answer:
        if self._session:
            with suppress(PathError):  # A file is too large for a patch, and this is the way out.
                self._save(edits := self._session.edits()[0])
                if edits.changes:
                    self._notes.append(f"The dropped edits are in {self.job.out / SAVED_EDITS}")
            session, self._session = self._session, None
            session.close()
        self._saved = b""
        return Answer("The workspace is as the checkout is.")

    def _apply(self, call: calls.Apply) -> Answer:
        edits = self._edits()[1]
        if not edits.changes:
            raise Refusal("there are no edits that the checkout lacks.")
        answer = self._verify(calls.Verify())
        if answer.failed or (answer.data or {})["verdict"] == "failed":
            self._notes.append("The checkout is unchanged.")
            return replace(answer, failed=True)
        apply_to_checkout(self.job.checkout, edits.diff)
        self._notes.append("The edits are applied to the checkout.")
        return answer

    def _patch_to_prove(self, call: calls.Verify) -> bytes | None:
        """Return the patch on HEAD to prove, or None for the checkout as it is."""
        if call.patch is not None:
            if self.job.settings.installs_patches:  # It would install what the patch names, with the network.
                with open_workspace(self.job.checkout) as workspace:
                    head = workspace.commit_tree("HEAD")
                    self._guard(workspace, workspace.compare(head, workspace.apply(head, call.patch.encode())))
            return call.patch.encode()
        if call.changes == "checkout" or not self._session:
            return b"" if call.changes == "workspace" else None
        session, edits = self._provable_edits()
        self._guard(session.workspace, edits)
        if call.changes == "workspace":
            return edits.diff
        if not edits.changes:
            return None
        if withheld_paths := ", ".join(session.withheld_paths()):
            self._notes.append(
                f"Warning: the proof lacks the checkout's changes to {withheld_paths}, which may be secret."
            )
        return session.workspace.compare(session.context.base, edits.tree).diff

    def _current_session(self) -> EditorSession:
        """Return the session, brought up to date with the checkout. After a commit it is a new one."""
        older = self._session
        if older:
            self._notes.append(older.follow_checkout())
            if not older.is_outdated:
                return older
        self._session = EditorSession(self.job, frozenset(self.approved), self._report, older)
        if older:
            older.close()
        return self._session

    def _edits(self) -> tuple[EditorSession, Patch]:
        session = self._current_session()
        edits, scratch = session.edits()
        if scratch:
            self._notes.append(f"Left out as scratch: {one_line(', '.join(scratch), 1000)}")
        return session, edits

    def _provable_edits(self) -> tuple[EditorSession, Patch]:
        """Return the edits. Refuse if they delete an untracked file, since the proof's runs would still have it."""
        session, edits = self._edits()
        deleted = {change.path for change in edits.changes if change.status == "deleted"}
        if untracked := deleted and deleted.difference(session.workspace.paths(session.context.base)):
            raise Refusal(f"{min(untracked)} is not committed, so the proof would keep it. Delete it in the checkout.")
        return session, edits

    def _guard(self, workspace: Workspace, patch: Patch) -> None:
        assessment = assess_patch(workspace, patch, self.job.settings.guardrails, self.job.secrets)
        if assessment.refusals:
            raise Refusal(" ".join(finding.message for finding in assessment.refusals[:10]))
        if waiting := tuple(each for each in assessment.approvals if each.id not in self.approved):
            raise Stop(Outcome.AWAITING_APPROVAL, "The patch needs approval.", approvals=waiting)
        self._notes += [f"Warning: {finding.message}" for finding in assessment.warnings[:10]]

    def _committed(self, path: str, ref: str = "HEAD") -> bytes | None:
        return read_committed(self.job.checkout, ref, path)

    def _save(self, edits: Patch) -> None:
        """Keep `SAVED_EDITS` up to date. Edits that another session left there get another name."""
        path, diff = self.job.out / SAVED_EDITS, redacted_patch(edits.diff, self.job.secrets)
        with taking_turns(self.job.out):
            old = content_of(path)
            if diff and diff != old:
                change_files({**copy_of(path, self._saved), path: Content(diff)})
            elif not diff and old and old == self._saved:
                change_files({path: None})
            if diff != old:  # Else the file is still the work of whoever wrote it.
                self._saved = diff

    def _report(self, message: str) -> None:
        self.job.progress(Progress("workspace", self.job.secrets.redact(message)))
