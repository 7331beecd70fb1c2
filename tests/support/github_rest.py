"""The stand-in's API."""

import re
from urllib.parse import unquote

from tests.support import github_shapes as shapes
from tests.support.github_shapes import OWNER, REPOSITORY, URL
from tests.support.github_spec import violations

LONGEST_BODY = 65_536
_DOCS = {"documentation_url": URL}
NOT_FOUND = 404, {"message": "Not Found", **_DOCS}
_FORBIDDEN = 403, {"message": "Resource not accessible by integration", **_DOCS}
_ROUTES = []


def answer(github, rights, verb, path, query, request):
    """The status, the reply and the headers."""
    if not rights:
        return 401, {"message": "Bad credentials", **_DOCS}, {}
    if path == "/user":
        return *(_FORBIDDEN if github.login.endswith("[bot]") else (200, shapes.user(github.login))), {}
    if path == f"/repos/{REPOSITORY}":
        permissions = {"admin": False, "push": "push" in rights, "pull": True}
        fields = {"private": github.private, "permissions": permissions, **github.flags}
        return 200, shapes.repository(REPOSITORY, github.default_branch) | fields, {}
    if path == "/graphql":
        return 200, _graphql(github, rights, request["query"], request["variables"]), {}
    for route_verb, template, right, handler in _ROUTES:
        pattern = re.sub(r"\{\w+\}", r"(\\d+)", re.sub(r"\{(username|branch|ref)\}", "(.+)", template))
        if route_verb == verb and (found := re.fullmatch(f"/repos/{REPOSITORY}{pattern}", path)):
            arguments = [int(part) if part.isdecimal() else unquote(part) for part in found.groups()]
            if right not in rights:
                status, reply = _FORBIDDEN
            elif len((request or {}).get("body", "")) > LONGEST_BODY:
                status, reply = invalid("Body is too long (maximum is 65536 characters)")
            else:
                status, reply = handler(github, query if verb == "GET" else request, *arguments)
            if status == 302:
                return status, {}, {"Location": reply}
            reply, headers = _page(reply, query) if isinstance(reply, list) else (reply, {})
            github.violations += violations(verb, "/repos/{owner}/{repo}" + template, query, request, status, reply)
            return status, reply, headers
    github.violations.append(f"{verb} {path} is no call that the stand-in knows")
    return *NOT_FOUND, {}


def _page(items, query):
    size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
    more = {"Link": f'<{URL}?page={page + 1}>; rel="next"'} if len(items) > page * size else {}
    return items[(page - 1) * size : page * size], more


def invalid(message):
    return 422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": message}], **_DOCS}


def route(verb, template, right="read"):
    def register(handler):
        _ROUTES.insert(0, (verb, template, right, handler))
        return handler

    return register


def pull_shape(github, pull):
    return shapes.pull(pull, github.url, github.tip(pull.base))


@route("GET", "/collaborators/{username}/permission")
def _permission(github, query, login):
    return NOT_FOUND if login == "ghost" else (200, shapes.permission(login, github.roles.get(login, "none")))


@route("GET", "/issues")
def _issues(github, query):
    wanted = {label.casefold() for label in query.get("labels", "").split(",") if label}
    listed = [
        shapes.issue(each) | {"comments": sum(comment.number == each.number for comment in github.comments)}
        for each in github.issues.values()
        if wanted <= set(map(str.casefold, each.labels))
        and query.get("state", "open") in ("all", getattr(each, "state", "open"))
    ]
    return 200, listed if query.get("direction") == "asc" else listed[::-1]


@route("GET", "/issues/{issue_number}")
def _issue(github, query, number):
    return (200, shapes.issue(github.issues[number])) if number in github.issues else NOT_FOUND


@route("GET", "/issues/{issue_number}/events")
def _events(github, query, number):
    issue = github.issues[number]
    labellings = [shapes.labelling(index, *each) for index, each in enumerate(issue.labellings)]
    return 200, labellings + [shapes.drafting(*each) for each in enumerate(getattr(issue, "drafters", ()))]


@route("GET", "/issues/{issue_number}/comments")
def _comments(github, query, number):
    if number not in github.issues:
        return NOT_FOUND
    return 200, [shapes.comment(each) for each in github.comments if each.number == number]


@route("GET", "/issues/comments")
def _all_comments(github, query):
    recent = (each for each in github.comments if each.updated_at >= query.get("since", ""))
    return 200, [shapes.comment(each) for each in sorted(recent, key=lambda each: each.updated_at, reverse=True)]


@route("POST", "/issues/{issue_number}/comments", "comment")
def _post_comment(github, request, number):
    return 201, shapes.comment(github.add_comment(number, request["body"], github.login))


@route("PATCH", "/issues/comments/{comment_id}", "comment")
def _edit_comment(github, request, comment_id):
    for comment in github.comments:
        if comment.id == comment_id:
            comment.body, comment.updated_at = request["body"], github.now()
            comment.versions.append(comment.body)
            return 200, shapes.comment(comment)
    return NOT_FOUND


@route("POST", "/issues/{issue_number}/reactions", "comment")
@route("POST", "/issues/comments/{comment_id}/reactions", "comment")
@route("POST", "/pulls/comments/{comment_id}/reactions", "comment")
def _react(github, request, target):
    github.reactions.append((target, request["content"]))
    return 201, shapes.reaction(request["content"], github.now())


@route("GET", "/pulls")
def _pulls(github, query):
    def is_wanted(pull):
        head = f"{(pull.fork or OWNER).partition('/')[0]}:{pull.branch}"
        return query.get("head", head) == head and query.get("state", "open") in ("all", pull.state)

    return 200, [pull_shape(github, pull) for pull in reversed(github.pulls) if is_wanted(pull)]


@route("GET", "/pulls/{pull_number}")
def _pull(github, query, number):
    return 200, pull_shape(github, github.issues[number])


@route("POST", "/pulls", "push")
def _open_pull(github, request):
    head, base = request["head"], request["base"]
    if not github.actions_may_open_pulls:
        return 403, {"message": "GitHub Actions is not permitted to create or approve pull requests.", **_DOCS}
    if not (github.tip(head) and github.tip(base)):
        return invalid("head or base is invalid")
    if any(pull.branch == head and pull.state == "open" for pull in github.pulls):
        return invalid(f"A pull request already exists for {OWNER}:{head}.")
    if not github.git("rev-list", f"{base}..{head}"):
        return invalid(f"No commits between {base} and {head}")
    if request["draft"] and not github.has_drafts:
        return invalid("Draft pull requests are not supported in this repository.")
    fields = {name: request[name] for name in ("title", "body", "draft", "base")}
    return 201, pull_shape(github, github.add_pull({}, head, github.login, **fields))


@route("PATCH", "/pulls/{pull_number}", "push")
def _edit_pull(github, request, number):
    vars(github.issues[number]).update(request)
    return 200, pull_shape(github, github.issues[number])


@route("POST", "/issues/{issue_number}/labels", "comment")
def _add_labels(github, request, number):
    github.issues[number].labels += request["labels"]
    empty = dict.fromkeys(("description", "archived_at", "archived_by"))
    label = {"id": 1, "node_id": "LA_1", "url": URL, "color": "ededed", "default": False, **empty}
    return 200, [label | {"name": name} for name in github.issues[number].labels]


@route("POST", "/pulls/{pull_number}/requested_reviewers", "comment")
def _request_reviews(github, request, number):
    if not set(request["reviewers"]) <= set(github.roles):
        return invalid("Reviews may only be requested from collaborators.")
    github.reviewers += [*request["reviewers"], *(f"{OWNER}/{team}" for team in request["team_reviewers"])]
    return 201, pull_shape(github, github.issues[number])


def _graphql(github, rights, query, variables):
    if "refUpdateRule" in query:
        rule = {"requiresSignatures": True} if variables["ref"] in github.protected else None
        return {"data": {"repository": {"ref": {"refUpdateRule": rule}}}}
    if "viewer" in query:
        return {"data": {"viewer": {"login": github.login}}}
    if "lastEditedAt" in query and variables["number"] not in github.issues:
        return {"data": {"repository": {"issue": None}}, "errors": [{"type": "NOT_FOUND", "message": "No such issue"}]}
    if "lastEditedAt" in query:
        edits = {"lastEditedAt": github.issues[variables["number"]].edited_at, "timelineItems": {"nodes": []}}
        return {"data": {"repository": {"issue": edits}}}
    if "reviewThreads" in query:
        first = (each for each in github.line_comments if each.number == variables["number"] and not each.reply_to)
        nodes = [{"isResolved": each.is_resolved, "comments": {"nodes": [{"databaseId": each.id}]}} for each in first]
        threads = {"nodes": nodes, "pageInfo": {"hasNextPage": False, "endCursor": None}}
        return {"data": {"repository": {"pullRequest": {"reviewThreads": threads}}}}
    [mutation] = re.findall(r"\b(convertPullRequestToDraft|markPullRequestReadyForReview)\(", query)
    if "push" not in rights or not github.has_drafts:
        return {"data": {mutation: None}, "errors": [{"type": "FORBIDDEN", "message": _FORBIDDEN[1]["message"]}]}
    pull = github.issues[int(variables["input"]["pullRequestId"].removeprefix("PR_"))]
    pull.draft = mutation.startswith("convert")
    pull.drafters += [github.login] if pull.draft else []
    return {"data": {mutation: {"clientMutationId": None}}}
