"""The stand-in's rulesets, and its API for git's objects and refs. It signs when GitHub would."""

import base64
import os
import subprocess
import time
import zlib
from fnmatch import fnmatch

from tests.support.github_rest import invalid, route
from tests.support.github_shapes import BOT, REPOSITORY, URL

_SIGNATURE = "gpgsig -----BEGIN PGP SIGNATURE-----\n \n madeUp\n -----END PGP SIGNATURE-----\n"


def _git(github, *arguments, stdin=b""):
    """The output, or None if git refuses."""
    environ = {"PATH": os.environ["PATH"], "GIT_INDEX_FILE": "api-index"}
    done = subprocess.run(["git", *arguments], cwd=github.bare, input=stdin, env=environ, capture_output=True)
    return None if done.returncode else done.stdout.decode().strip()


def _store(github, kind, content):
    return _git(github, "hash-object", "-w", "-t", kind, "--stdin", stdin=content)


@route("GET", "/rules/branches/{branch}")
def _rules(github, query, branch):
    return 200, [rule for pattern, rule in github.rules if fnmatch(branch, pattern)]


@route("GET", "/rulesets/{ruleset_id}")
def _ruleset(github, query, number):
    bypass = {"current_user_can_bypass": "always" if github.may_bypass else "never"}
    return 200, {"id": number, "name": "Rules", "source": REPOSITORY, "enforcement": "active", **bypass}


@route("POST", "/git/blobs", "push")
def _blob(github, request):
    return 201, {"url": URL, "sha": _store(github, "blob", base64.b64decode(request["content"]))}


@route("POST", "/git/trees", "push")
def _tree(github, request):
    lines = []
    for entry in request["tree"]:
        blob = _store(github, "blob", entry["content"].encode()) if "content" in entry else entry["sha"]
        lines.append(f"{entry['mode'] if blob else 0} {blob or '0' * len(request['base_tree'])}\t{entry['path']}\0")
    _git(github, "read-tree", request["base_tree"])
    _git(github, "update-index", "-z", "--index-info", stdin="".join(lines).encode())
    tree = _git(github, "write-tree")
    return (201, {"sha": tree, "url": URL, "tree": [], "truncated": False}) if tree else invalid("Invalid tree info")


@route("POST", "/git/commits", "push")
def _commit(github, request):
    login = github.login
    is_signed = login.endswith("[bot]") and not {"author", "committer"} & set(request)
    number = 41898282 if login == BOT else zlib.crc32(login.encode())
    author = {"name": login, "email": f"{number}+{login}@users.noreply.github.com", "date": github.now()}
    committer = author | ({"name": "GitHub", "email": "noreply@github.com"} if is_signed else {})
    lines = [f"tree {request['tree']}", *(f"parent {parent}" for parent in request["parents"])]
    for role, who in {"author": author, "committer": committer}.items():
        lines.append(f"{role} {who['name']} <{who['email']}> {int(time.time())} +0000")
    text = "\n".join([*lines, _SIGNATURE * is_signed, request["message"]])
    verification = {"verified": is_signed, "reason": "valid" if is_signed else "unsigned"}
    return 201, {
        "sha": _store(github, "commit", text.encode()),
        "node_id": "C_1",
        "url": URL,
        "html_url": URL,
        "author": author,
        "committer": committer,
        "message": request["message"],
        "tree": {"sha": request["tree"], "url": URL},
        "parents": [{"sha": parent, "url": URL, "html_url": URL} for parent in request["parents"]],
        "verification": verification | dict.fromkeys(("signature", "payload", "verified_at")),
    }


@route("POST", "/git/refs", "push")
def _create_ref(github, request):
    if github.tip(request["ref"]):
        return invalid("Reference already exists")
    return 201, _moved(github, request["ref"], request["sha"])


@route("PATCH", "/git/refs/{ref}", "push")
def _update_ref(github, request, name):
    if not (tip := github.tip(f"refs/{name}")):
        return invalid("Reference does not exist")
    if not (request["force"] or github.contains(request["sha"], tip)):
        return invalid("Update is not a fast forward")
    return 200, _moved(github, f"refs/{name}", request["sha"])


def _moved(github, ref, commit):
    github.git("update-ref", ref, commit)
    github.follow_pushes()
    return {"ref": ref, "node_id": "REF_1", "url": URL, "object": {"type": "commit", "sha": commit, "url": URL}}
