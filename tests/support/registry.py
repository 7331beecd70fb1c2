"""A package registry on loopback for the real installers. Its package `tiny` says which release of it was installed."""

import base64
import gzip
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

from tests.support.programs import TOOLS
from tests.support.serving import send

USER, PASSWORD = "deploy", "made-up-Registry-passw0rd"


def wheel(name, version, source, script=None):
    """By its path in a project's `wheels` folder."""
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    if script:
        files[f"{info}/entry_points.txt"] = f"[console_scripts]\n{script} = {name}:main\n"
    return {f"wheels/{name}-{version}-py3-none-any.whl": _zip(files)}


def _zip(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return content.getvalue()


def _tar(files, top=""):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for path, text in files.items():
            data = text.encode() if isinstance(text, str) else text
            member = tarfile.TarInfo(top + path)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


class Registry:
    """`pages` has each answer by its path."""

    def __init__(self, url):
        self.url, self.pages, self.requests, self.needs_login = url, {}, [], False

    def add_wheel(self, file, content):
        page = f"/simple/{canonicalize_name(file.partition('-')[0])}/"
        link = f'<a href="/files/{file}#sha256={hashlib.sha256(content).hexdigest()}">{file}</a>'
        self.pages |= {f"/files/{file}": content, page: self.pages.get(page, b"<!DOCTYPE html>") + link.encode()}

    def add_tarball(self, content):
        """Return where npm finds it, and its hash."""
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            manifest = json.load(archive.extractfile("package/package.json"))
        name, version = manifest["name"], manifest["version"]
        path = f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()
        dist = {"tarball": self.url + path, "integrity": integrity, "shasum": hashlib.sha1(content).hexdigest()}
        versions = json.loads(self.pages.get(f"/{name}", "{}")).get("versions", {}) | {
            version: manifest | {"dist": dist}
        }
        times = dict.fromkeys(versions, "2020-01-01T00:00:00.000Z")
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": versions, "time": times}
        self.pages |= {path: content, f"/{name}": json.dumps(listing).encode()}
        return dist

    def add_npm(self, name, version, source):
        files = {"package.json": json.dumps({"name": name, "version": version}), "index.js": source}
        return self.add_tarball(gzip.compress(_tar(files, "package/")))

    def add_tools(self):
        """The real packages that `make tools` has downloaded: uv, pytest, setuptools, pg8000, Django, pnpm and Yarn."""
        if not ((TOOLS / "index/.done").exists() and (TOOLS / "tarballs/.done").exists()):
            pytest.skip("needs .tools/index and .tools/tarballs, which `make tools` downloads")
        for file in (TOOLS / "index").glob("*.whl"):
            self.add_wheel(file.name, file.read_bytes())
        for file in (TOOLS / "tarballs").glob("*.tgz"):
            self.add_tarball(file.read_bytes())

    def publish(self, minor):
        """Release `tiny` 1.MINOR.0, in every ecosystem. Its RELEASE is `minor`."""
        version = f"1.{minor}.0"
        [(path, content)] = wheel("tiny", version, f"RELEASE = {minor}\n").items()
        self.add_wheel(Path(path).name, content)
        self.add_npm("tiny", version, f"exports.RELEASE = {minor};\n")
        for publish in (self._go, self._crate, self._gem, self._composer):
            publish(version, minor)

    def _append(self, path, line, first=""):
        self.pages[path] = self.pages.get(path, first.encode()) + f"{line}\n".encode()

    def _go(self, version, minor):
        module, manifest = "example.invalid/tiny", "module example.invalid/tiny\n"
        files = {"go.mod": manifest, "tiny.go": f"package tiny\n\nconst RELEASE = {minor}\n"}
        top = f"/go/{module}/@v/v{version}"
        self.pages |= {f"{top}.info": json.dumps({"Version": f"v{version}"}).encode(), f"{top}.mod": manifest.encode()}
        self.pages[f"{top}.zip"] = _zip({f"{module}@v{version}/{path}": text for path, text in files.items()})
        self._append(f"/go/{module}/@v/list", f"v{version}")

    def _crate(self, version, minor):
        files = {"Cargo.toml": f'[package]\nname = "tiny"\nversion = "{version}"\n'}
        crate = gzip.compress(_tar(files | {"src/lib.rs": f"pub const RELEASE: i32 = {minor};\n"}, f"tiny-{version}/"))
        self.pages["/cargo/config.json"] = json.dumps({"dl": f"{self.url}/crates"}).encode()
        self.pages[f"/crates/tiny/{version}/download"] = crate
        entry = {
            "name": "tiny",
            "vers": version,
            "deps": [],
            "features": {},
            "cksum": hashlib.sha256(crate).hexdigest(),
        }
        self._append("/cargo/ti/ny/tiny", json.dumps(entry))

    def _gem(self, version, minor):
        spec = (
            f"--- !ruby/object:Gem::Specification\nname: tiny\n"
            f"version: !ruby/object:Gem::Version\n  version: {version}\n"
            "platform: ruby\nauthors: [nobody]\nsummary: Tiny\nfiles: [lib/tiny.rb]\nrequire_paths: [lib]\n"
            "dependencies: []\nspecification_version: 4\n"
        )
        parts = {"metadata.gz": spec.encode(), "data.tar.gz": _tar({"lib/tiny.rb": f"RELEASE = {minor}\n"})}
        gem = self.pages[f"/gems/gems/tiny-{version}.gem"] = _tar({k: gzip.compress(v) for k, v in parts.items()})
        self._append("/gems/info/tiny", f"{version} |checksum:{hashlib.sha256(gem).hexdigest()}", "---\n")
        self._append(
            "/gems/versions", f"tiny {version} {hashlib.md5(self.pages['/gems/info/tiny']).hexdigest()}", "---\n"
        )

    def _composer(self, version, minor):
        path = f"/composer/tiny-{version}.tar"
        self.pages[path] = _tar({"tiny.php": f"<?php\nconst RELEASE = {minor};\n"}, "tiny/")
        release = {"name": "acme/tiny", "version": version, "autoload": {"files": ["tiny.php"]}}
        listing = json.loads(self.pages.get("/composer/packages.json", '{"packages": {"acme/tiny": {}}}'))
        listing["packages"]["acme/tiny"][version] = release | {"dist": {"type": "tar", "url": self.url + path}}
        self.pages["/composer/packages.json"] = json.dumps(listing).encode()

    def answer(self, path, login):
        self.requests.append(path)
        basic = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.needs_login and login not in (f"Basic {basic}", f"Bearer {PASSWORD}"):
            return 401, {"WWW-Authenticate": 'Basic realm="packages"'}, b"{}"
        file = Path("/usr/share/maven-repo", path.removeprefix("/maven/"))
        content = file.read_bytes() if path.startswith("/maven/") and file.is_file() else self.pages.get(path)
        if content is None:
            return 404, {}, b"{}"
        kind = (
            "text/html" if path.startswith("/simple/") else "application/json" if content[:1] == b"{" else "text/plain"
        )
        return 200, {"Content-Type": kind, "ETag": f'"{hashlib.md5(content).hexdigest()}"'}, content

    @property
    def variables(self):
        """What a user of this registry has set."""
        return {
            **dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "PDM_PYPI_URL"), f"{self.url}/simple"),
            **dict.fromkeys(("npm_config_registry", "YARN_NPM_REGISTRY_SERVER"), self.url),
            "YARN_UNSAFE_HTTP_WHITELIST": "127.0.0.1",
            "GOPROXY": f"{self.url}/go",
            "GOSUMDB": "off",
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.replace("%2f", "/").replace("%2F", "/")
        status, headers, content = self.server.registry.answer(path, self.headers.get("Authorization"))
        send(self, status, headers, content if self.command == "GET" else b"")

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *arguments):
        pass


@contextmanager
def open_registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.registry = Registry(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.registry
        finally:
            server.shutdown()
