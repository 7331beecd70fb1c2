"""A GitHub with one repository, on loopback: REST, a little GraphQL, and git over HTTP, all behind token checks.

Each REST call and reply is checked against GitHub's own description of its API, and a mismatch fails the test.
"""

import itertools
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import ThreadingHTTPServer

from bot.github.clone import EMAIL, NAME
from bot.github.thread import ThreadState
from tests.support import github_git, github_pulls  # noqa: F401 - They add their routes.
from tests.support.github_http import WRITE_TOKEN, Handler, Storage
from tests.support.github_shapes import BOT, REPOSITORY, Comment, Issue, LineComment, Pull, Review, Run
from tests.support.projects import git

_PERSON = "Test <test@example.invalid>"
_CONFIG = "[receive]\nautogc = false\n[fastimport]\nunpackLimit = 0\n"  # Each saves a process.
_PRE_RECEIVE = """#!/bin/sh
[ -n "$REMOTE_USER" ] || exit 0
while read -r old new ref; do
  case $new in *[!0]*) ;; *) continue ;; esac
  file=$(git log --format= --name-only "$new" --not --all -- .github/workflows | head -n 1)
  [ -z "$file" ] || { echo "refusing to allow a GitHub App to create or update workflow $file" >&2; exit 1; }
  case $ref in refs/heads/*) [ -e demands-signatures ] || continue ;; *) continue ;; esac
  for commit in $(git rev-list "$new" --not --branches); do
    git cat-file commit "$commit" | grep -q ^gpgsig && continue
    echo "GH013: Repository rule violations found for $ref. - Commits must have verified signatures." >&2; exit 1
  done
done
"""


def _data(content):
    """Return text or bytes as `git fast-import` takes them."""
    content = content.encode() if isinstance(content, str) else content
    return b"data %d\n%s" % (len(content), content)


class GitHub:
    token = WRITE_TOKEN

    def __init__(self, folder, files, branch="main", object_format="sha1"):
        self.folder, self.default_branch = folder / "github", branch
        self.bare = self.folder / f"{REPOSITORY}.git"
        self.roles = {"maria": "write", "adam": "admin", "mona": "maintain", "tom": "triage", "rita": "read"}
        self.login = BOT  # Whose token it is.
        self.actions_may_open_pulls = self.has_drafts = True
        self.flags = {"web_commit_signoff_required": False}  # Of the repository.
        self.rules, self.may_bypass = [], False  # Each rule comes with a pattern for its branches.
        self.protected = []  # Refs whose classic protection demands signatures.
        self.reviewers = []
        self.issues, self.comments, self.reactions = {}, [], []
        self.reviews, self.line_comments, self.runs = [], [], []
        self.private = False
        self.storage_url = None  # Where downloads are redirected to, once something has been stored.
        self.storage_tokens = []  # The Authorization header of each request there.
        self.calls = []  # Such as "GET /repos/acme/calc/issues/1", "POST /graphql" or "GET git-upload-pack".
        self.fault = lambda index, call: None  # Gives the `Fault` to answer a call with.
        self.violations = []
        self.lock = threading.RLock()
        self._ids = itertools.count(1001)
        self._clock = datetime.now(UTC) - timedelta(hours=1)
        self.bare.mkdir(parents=True)
        self.git("init", "--bare", "--template=", f"--initial-branch={branch}", f"--object-format={object_format}")
        with (self.bare / "config").open("a") as config:
            config.write(_CONFIG)
        self.push(branch, files, "Start")
        hook = self.bare / "hooks/pre-receive"
        hook.parent.mkdir()
        hook.write_text(_PRE_RECEIVE)
        hook.chmod(0o755)
        self._servers = []
        self.url = self._serve(Handler)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for server in self._servers:
            server.shutdown()
            server.server_close()
        assert not self.violations, "\n".join(self.violations)

    def _serve(self, handler):
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        server.github = self
        self._servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    def now(self):
        """Later at every call, so that things happen in a clear order."""
        self._clock += timedelta(seconds=1)
        return self._clock.strftime("%Y-%m-%dT%H:%M:%SZ")

    def catch_up_with_the_runner(self):
        self._clock = datetime.now(UTC) + timedelta(seconds=1)

    # What people do.

    def add_rule(self, kind, branches="*", **parameters):
        rule = {"type": kind, "ruleset_id": 7} | ({"parameters": parameters} if parameters else {})
        self.rules.append((branches, rule))
        if (kind, branches) == ("required_signatures", "*"):
            self.refuse_unsigned_pushes()

    def refuse_unsigned_pushes(self):
        (self.bare / "demands-signatures").touch()

    def add_issue(self, title, body=None, author="stranger"):
        number = len(self.issues) + 1
        self.issues[number] = Issue(number, title, body, author, self.now())
        return number

    def edit_issue(self, number, body):
        issue = self.issues[number]
        issue.body = body
        issue.updated_at = issue.edited_at = self.now()

    def add_comment(self, number, body, author="maria"):
        now = self.issues[number].updated_at = self.now()
        self.comments.append(Comment(next(self._ids), number, author, body, now, now, [body]))
        return self.comments[-1]

    def add_review(self, number, body, author="maria", state="COMMENTED"):
        now = self.issues[number].updated_at = self.now()
        self.reviews.append(Review(next(self._ids), number, author, body, now, now, state=state))
        return self.reviews[-1]

    def add_line_comment(self, number, body, path="calc.sh", line=1, author="maria", reply_to=None):
        """`reply_to` is the first comment of a thread."""
        now = self.issues[number].updated_at = self.now()
        if reply_to:
            spot = {"path": reply_to.path, "line": reply_to.line, "hunk": reply_to.hunk, "reply_to": reply_to.id}
        else:
            lines = self.git("show", f"{self.issues[number].commit}:{path}").splitlines()[:line]
            spot = {"path": path, "line": line, "hunk": "\n+".join([f"@@ -0,0 +1,{line} @@", *lines])}
        self.line_comments.append(LineComment(next(self._ids), number, author, body, now, now, **spot))
        return self.line_comments[-1]

    def add_run(self, branch, **fields):
        self.storage_url = self.storage_url or self._serve(Storage)
        self.runs.append(Run(**{"id": next(self._ids), "branch": branch, "commit": self.tip(branch)} | fields))
        return self.runs[-1]

    def push(self, branch, files, message="A person's change", start=None, by=_PERSON):
        """Commit text or bytes by path, where None deletes. A new branch begins at `start` or the default branch."""
        ref = branch if branch.startswith("refs/") else f"refs/heads/{branch}"
        parent = self.tip(ref) or start or self.tip(self.default_branch)
        lines = [f"commit {ref}\ncommitter {by} {int(time.time())} +0000".encode(), _data(f"{message}\n")]
        lines += [f"from {parent}".encode()] if parent else []
        for path, content in files.items():
            lines += [f"D {path}".encode()] if content is None else [f"M 644 inline {path}".encode(), _data(content)]
        subprocess.run(["git", "fast-import", "--quiet"], cwd=self.bare, input=b"\n".join([*lines, b""]), check=True)
        self.follow_pushes()
        return self.tip(ref)

    def add_own_pull(self, files, branch="miracle/issue-1"):
        """As a run of Miracle's leaves it, at a fraction of the cost."""
        message = "Make add() add\n\n`add` used the wrong operator.\n\nMiracle-Issue: #1\nMiracle-Request: 0"
        self.push(branch, files, message, by=f"{NAME} <{EMAIL}>")
        return self.add_pull({}, branch, self.login, body="<!-- miracle:report -->\n\nAn earlier report.")

    def commit_listing(self, branch, listing):
        """Commit a tree as `git ls-tree` lists it, which can hold what no folder can."""
        made = subprocess.run(
            ["git", "mktree"], cwd=self.bare, input=listing, text=True, capture_output=True, check=True
        )
        self.git(
            "update-ref",
            f"refs/heads/{branch}",
            self.git("commit-tree", made.stdout.strip(), "-p", branch, "-m", "Add"),
        )

    def add_pull(self, files, branch="feature", author="maria", fork=None, base=None, start=None, **fields):
        """With no files, for a branch that is there already."""
        number = len(self.issues) + 1
        if files:
            self.push(f"refs/pull/{number}/head" if fork else branch, files, start=start)
        fields = {"title": "A change", "body": "In my own words.", "base": base or self.default_branch} | fields
        self.issues[number] = Pull(number, author=author, updated_at=self.now(), branch=branch, fork=fork, **fields)
        self.follow_pushes()
        return self.issues[number]

    def squash(self, pull):
        """Merge the pull request, and leave its branch."""
        tree = self.git("merge-tree", "--write-tree", pull.base, pull.commit)
        squashed = self.git("commit-tree", tree, "-p", pull.base, "-m", pull.title)
        self.git("update-ref", f"refs/heads/{pull.base}", squashed)
        pull.state, pull.merged = "closed", True

    def follow_pushes(self):
        for pull in self.pulls:
            ref = f"refs/pull/{pull.number}/head"
            if pull.state == "open":
                pull.commit = self.tip(ref if pull.fork else pull.branch)
                if self.tip(ref) != pull.commit:
                    self.git("update-ref", ref, pull.commit)

    # What they see.

    @property
    def pulls(self):
        return [item for item in self.issues.values() if isinstance(item, Pull)]

    @property
    def api_calls(self):
        return [call for call in self.calls if " git-" not in call]

    @property
    def writes(self):
        return [call for call in self.calls if not call.startswith("GET") and "git-upload-pack" not in call]

    @property
    def branches(self):
        """Other than the default one."""
        names = self.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split()
        return [name for name in names if name != self.default_branch]

    def posts(self, number=1):
        return [each.body for each in self.comments if each.number == number and each.author == self.login]

    def replies(self, first_comment):
        return [
            each.body for each in self.line_comments if each.reply_to == first_comment.id and each.author == self.login
        ]

    def parents(self, branch):
        return self.git("log", "-1", "--format=%P", branch).split()

    def status(self, number=1):
        """The one status comment, without its hidden line."""
        [body] = [body for body in self.posts(number) if body.startswith("<!-- miracle:status")]
        return body.partition("\n")[2].strip()

    def state(self, number=1):
        """What is hidden in the status comment."""
        [body] = [body for body in self.posts(number) if body.startswith("<!-- miracle:status")]
        return ThreadState.read(body)

    def git(self, *arguments):
        return git(self.bare, *arguments)

    def tip(self, ref):
        """Read the ref's file, which is much quicker than asking git. Nothing here packs refs."""
        file = self.bare / (ref if ref.startswith("refs/") else f"refs/heads/{ref}")
        return file.read_text().strip() if file.is_file() else None

    def is_signed(self, branch):
        return "\ngpgsig " in self.git("cat-file", "commit", branch).partition("\n\n")[0]

    def changed(self, old, new):
        return self.git("diff", "--name-only", f"{old}...{new}").splitlines()

    def contains(self, branch, commit):
        return commit in self.git("rev-list", branch).split()
