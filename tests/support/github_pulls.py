"""The stand-in's API for what happens on a pull request: reviews and CI."""

import io
import zipfile

from tests.support import github_shapes as shapes
from tests.support.github_rest import NOT_FOUND, route

_EACH = 1000  # A job's or an artifact's id is its run's, times this, plus its place in the run.


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, content in files.items():
            writer.writestr(name, content)
    return archive.getvalue()


def job_log(*lines):
    """As a runner writes it, around a step that fails."""
    before = ["##[group]Run actions/checkout", "Syncing repository", "##[endgroup]", "##[group]Run make check"]
    after = ["##[error]Process completed with exit code 1.", "Post job cleanup."]
    return "\ufeff" + "".join(f"2026-01-02T03:04:05.6789012Z {line}\r\n" for line in (*before, *lines, *after))


def stored(github, kind, number):
    content = list(getattr(_run(github, number // _EACH), kind).values())[number % _EACH]
    return content.encode() if isinstance(content, str) else content


def _run(github, number):
    return next((run for run in github.runs if run.id == number), None)


def _listing(field, items, query):
    size, page = int(query.get("per_page", 30)), int(query.get("page", 1))
    return 200, {"total_count": len(items), field: items[(page - 1) * size : page * size]}


@route("GET", "/pulls/{pull_number}/reviews")
def _reviews(github, query, number):
    return 200, [shapes.review(each) for each in github.reviews if each.number == number]


@route("GET", "/pulls/{pull_number}/comments")
def _line_comments(github, query, number):
    return 200, [shapes.line_comment(each) for each in github.line_comments if each.number == number]


@route("GET", "/pulls/{pull_number}/reviews/{review_id}/comments")
def _comments_of_review(github, query, number, review):
    positions = {"position": 1, "original_position": 1}
    return 200, [shapes.line_comment(each) | positions for each in github.line_comments if each.review == review]


@route("POST", "/pulls/{pull_number}/comments/{comment_id}/replies", "comment")
def _reply(github, request, number, comment_id):
    for first in github.line_comments:
        if (first.id, first.number, first.reply_to) == (comment_id, number, None):
            reply = github.add_line_comment(number, request["body"], author=github.login, reply_to=first)
            return 201, shapes.line_comment(reply)
    return NOT_FOUND


@route("GET", "/actions/runs/{run_id}")
def _one_run(github, query, number):
    return (200, shapes.run(run)) if (run := _run(github, number)) else NOT_FOUND


@route("GET", "/actions/workflows/{workflow_id}/runs")
def _runs(github, query, workflow):
    runs = [shapes.run(run) for run in github.runs[::-1] if run.branch == query["branch"]]
    return _listing("workflow_runs", runs, query)


@route("GET", "/actions/runs")
def _runs_on_commit(github, query):
    runs = [shapes.run(run) for run in github.runs[::-1] if run.commit == query["head_sha"]]
    return _listing("workflow_runs", runs, query)


@route("GET", "/actions/runs/{run_id}/jobs")
def _jobs(github, query, number):
    run = _run(github, number)
    numbered = enumerate(run.jobs or run.logs, number * _EACH)
    return _listing("jobs", [shapes.job(each, name, run) for each, name in numbered], query)


@route("GET", "/actions/runs/{run_id}/artifacts")
def _artifacts(github, query, number):
    numbered = enumerate(_run(github, number).artifacts.items(), number * _EACH)
    return _listing("artifacts", [shapes.artifact(each, *artifact) for each, artifact in numbered], query)


@route("GET", "/actions/jobs/{job_id}/logs")
def _log(github, query, number):
    return 302, f"{github.storage_url}/logs/{number}"


@route("GET", "/actions/artifacts/{artifact_id}/zip")
def _artifact(github, query, number):
    return 302, f"{github.storage_url}/artifacts/{number}"
