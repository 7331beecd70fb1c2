"""Scheduled runs against the GitHub stand-in, and packages for the `dependencies` chore to find."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.github_events import Event, Runners
from tests.support.github_project import SETTINGS
from tests.support.model import call, plan, submit


class Schedule:
    def __init__(self, github, model, folder):
        self._github, self._model, self.run = github, model, Runners(github, model, folder)

    def configure(self, settings, files=None, usual=SETTINGS):
        self._github.push(self._github.default_branch, {".github/miracle.yml": usual + settings, **(files or {})})

    def __call__(self, *replies, **options):
        self._model.script(*replies)
        job = self.run(Event("schedule", {}), **options)
        assert "Miracle has a bug" not in job.summary
        return job

    def idly(self, **options):
        """A run that must write nothing to GitHub, pushes included, and ask no model."""
        before = len(self._github.writes), len(self._model.requests)
        job = self(**options)
        assert (self._github.writes[before[0] :], len(self._model.requests)) == ([], before[1])
        assert job.code == 0
        return job


def mend(*changes):
    """One reply that changes files for tests that exist."""
    return [plan(), call("submit_tests", reason="The tests exist."), *changes, submit("Mend it", "Mended.")]


def wheel(name, version, source):
    """By its path in a project's `wheels` folder."""
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return {f"wheels/{name}-{version}-py3-none-any.whl": content.getvalue()}


@contextmanager
def npm_registry(name, sources):
    """Serves one package on loopback. `sources` has its `index.js` by version, the latest last."""
    pages = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in pages else 404)
            self.end_headers()
            self.wfile.write(pages.get(self.path, b"{}"))

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url, versions = f"http://127.0.0.1:{server.server_port}", {}
        for version, source in sources.items():
            path, manifest = f"/{name}/-/{name}-{version}.tgz", {"name": name, "version": version}
            pages[path] = _tarball({"package.json": json.dumps(manifest), "index.js": source})
            integrity = "sha512-" + base64.b64encode(hashlib.sha512(pages[path]).digest()).decode()
            versions[version] = manifest | {"dist": {"tarball": url + path, "integrity": integrity}}
        pages[f"/{name}"] = json.dumps({"name": name, "dist-tags": {"latest": version}, "versions": versions}).encode()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield url, versions
        finally:
            server.shutdown()


def _tarball(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()
