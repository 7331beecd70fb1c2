"""Decides which of the host's files a sandbox shows: the system, the toolchain, and those in `sandbox.mounts`."""

import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from glob import glob
from pathlib import Path

from bot.core import toolchains
from bot.core.errors import SetupError
from bot.sandbox.protocol import SANDBOX_FOLDER
from bot.sandbox.toolchain import SYSTEM, Toolchain, home_of, outermost, private_folders
from bot.sandbox.variables import network_file_variables, without_logins

# Only these parts of /etc are shown. A list of what to hide would never be complete.
_ETC = f"""
    alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl-* nsswitch.conf host.conf gai.conf protocols services
    localtime timezone locale.alias os-release debian_version lsb-release *-release mime.types magic shells terminfo
    fonts ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates pki/ca-trust pki/tls/certs pki/tls/cert.pem
    pki/tls/openssl.cnf crypto-policies {toolchains.ETC_PATTERNS}
"""
_SHOWN_CERTIFICATES = ("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/ca-trust")
_INDEX_KEYS = r"(extra-)?index-url|find-links|trusted-host|no-index|cert|proxy|(@[\w.-]+:)?registry|cafile"
_INDEX_SETTING = re.compile(rf"\s*(\[\w+\]\s*$|({_INDEX_KEYS})\s*[=:])")
# Where an installation, or a project that is on PATH, may keep credentials. These are covered.
_CREDENTIALS = """
    .git src/*/.git .env .env.* .envrc .netrc .npmrc etc/npmrc .pypirc pip.conf credentials.toml bin/postactivate
    .condarc conda-meta/state etc/conda/activate.d/env_vars.sh
"""


def host_arguments(toolchain: Toolchain, scratch: Path, environ: Mapping[str, str]) -> Iterator[str]:
    """Show parts of the system and the toolchain, and cover what is private in them."""
    etc = dict.fromkeys(Path(found) for pattern in _ETC.split() for found in sorted(glob(f"/etc/{pattern}")))  # noqa: PTH207
    for path in (*SYSTEM, *etc, Path("/sys/devices/system/cpu")):
        if not os.access(path, os.R_OK):
            continue
        if path.is_symlink() and os.path.realpath(path).startswith("/usr/"):
            yield from ("--symlink", os.path.realpath(path), str(path))
        else:
            yield from read_only(path)
    for name, content in _made_up_files().items():
        yield from ("--ro-bind", str(_scratch_file(scratch, content)), name)
    for folder in (home_of(environ).resolve(), Path(environ.get("RUNNER_TEMP") or "/").resolve()):
        if folder.is_relative_to("/usr") and len(folder.parts) > 3 and folder.is_dir():  # A daemon's is /usr/sbin.
            yield from ("--tmpfs", str(folder))
    for folder in toolchain.folders:
        yield from read_only(folder)
    empty_file, empty_folder = _scratch_file(scratch, ""), tempfile.mkdtemp(dir=scratch)
    for path in [*_credential_files(toolchain), *_owner_only_files(etc)]:
        yield from ("--ro-bind", empty_folder if path.is_dir() else str(empty_file), str(path))
    # pyenv rewrites its shims after each `pip install`, and would fail the command on finding them read-only.
    (no_op := _scratch_file(scratch, "#!/bin/sh\n")).chmod(0o755)
    for file in (folder / name for folder in toolchain.folders for name in ("pyenv-rehash", "libexec/pyenv-rehash")):
        if stat.S_ISREG(_mode(file)):
            yield from ("--ro-bind", str(no_op), str(file))


def _made_up_files() -> dict[str, str]:
    """Return the content of the files that commands see in place of the host's."""
    gid = os.getgid()
    return {
        "/etc/passwd": passwd(os.getuid(), gid),
        "/etc/group": "root:x:0:\nnogroup:x:65534:\n" + f"miracle:x:{gid}:\n" * bool(gid),
        # The host's name must resolve, or some libraries stall.
        "/etc/hosts": f"127.0.0.1 localhost {os.uname().nodename}\n::1 localhost ip6-localhost\n",
        "/etc/maven/settings.xml": "<settings/>\n",
    }


def _credential_files(toolchain: Toolchain) -> Iterator[Path]:
    """Yield the files to cover. Links are skipped, because in the sandbox they may lead elsewhere."""
    inner = (path for path in toolchain.installations if path.resolve() == path)
    for top in sorted({*toolchain.folders, *inner, Path("/usr"), Path("/usr/local")}):
        for name in (name for pattern in _CREDENTIALS.split() for name in glob(pattern, root_dir=top)):  # noqa: PTH207
            is_plain = os.path.realpath(top / name) == f"{os.path.realpath(top)}/{name}"
            if is_plain and (name.endswith(".git") or stat.S_ISREG(_mode(top / name))):  # .env may be an environment.
                yield top / name


def _owner_only_files(folders: Iterable[Path]) -> Iterator[Path]:
    """Yield the files that only their owner may read. A command that runs as root would be that owner."""
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as listing:
            entries = [entry for entry in listing if not entry.is_symlink()]
            yield from _owner_only_files(Path(entry) for entry in entries if entry.is_dir())
            yield from (Path(each) for each in entries if each.is_file() and not _mode(each.path) & stat.S_IROTH)


def passwd(uid: int, gid: int) -> str:
    """Return the text of /etc/passwd. Java and ssh take the home folder from it."""
    others = "root:x:0:0::/root:/bin/sh\n" * bool(uid) + "nobody:x:65534:65534::/:/bin/false\n"
    return f"{user_name(uid)}:x:{uid}:{gid}::{SANDBOX_FOLDER}/home:/bin/sh\n{others}"


def user_name(uid: int) -> str:
    return "miracle" if uid else "root"


def network_arguments(scratch: Path, checkout: Path, environ: Mapping[str, str]) -> Iterator[str]:
    yield "--share-net"
    yield from (*read_only(Path("/etc/resolv.conf")), *read_only(Path("/etc/hosts")))
    for target, source in network_files(scratch, checkout, environ).items():
        if not any(target.is_relative_to(top) for top in (*SYSTEM, *map(Path, _SHOWN_CERTIFICATES))):
            yield from ("--ro-bind", str(source), str(target))


def network_files(scratch: Path, checkout: Path, environ: Mapping[str, str]) -> dict[Path, Path]:
    """Return the index settings of pip and npm without credentials, and the files they name, as target: source."""
    home = home_of(environ)
    named_files = {name.upper(): Path(value) for name, value in environ.items() if value}
    users_pip = named_files.get("PIP_CONFIG_FILE") or home / ".config/pip/pip.conf"
    users_npm = named_files.get("NPM_CONFIG_USERCONFIG") or home / ".npmrc"
    settings = {
        "/etc/pip.conf": _index_settings(Path("/etc/pip.conf")),
        "/etc/xdg/pip/pip.conf": _index_settings(users_pip) or _index_settings(home / ".pip/pip.conf"),
        toolchains.NPM_SETTINGS: _index_settings(Path("/etc/npmrc")) + _index_settings(users_npm),
    }
    mentions = " ".join([*settings.values(), *network_file_variables(environ).values()])
    named = {Path(os.path.normpath(path)) for path in re.findall(r"(?:(?<=file://)|(?<![^\s=]))/\S+", mentions)}
    named |= {path.parent for path in named if path.name == "simple"}  # An index on disk links to files beside it.
    private = {*private_folders(checkout, environ), *SYSTEM}
    shown = [
        path
        for path in sorted(named)
        if os.access(path, os.R_OK)
        and not path.is_relative_to(checkout)
        and not any(folder.is_relative_to(path) for folder in private)
    ]
    return {path: path for path in outermost(shown)} | {
        Path(path): _scratch_file(scratch, content) for path, content in settings.items()
    }


def read_only(path: Path) -> tuple[str, ...]:
    return ("--ro-bind-try", str(path), str(path))


def _mode(path: Path | str) -> int:
    with suppress(OSError):
        return os.lstat(path).st_mode
    return 0


def _scratch_file(scratch: Path, content: str) -> Path:
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
        file.write(os.fsencode(content))
    return Path(file.name)


def _index_settings(file: Path) -> str:
    lines, kept = [], False
    with suppress(OSError):
        for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            kept = bool(_INDEX_SETTING.match(line)) or (kept and line[:1].isspace() and "=" not in line)
            if kept:
                lines.append(without_logins(line) + "\n")
    return "".join(lines)


def named_mounts(entries: Iterable[str], checkout: Path) -> list[Path]:
    """Check `sandbox.mounts`, and return its paths. A relative path starts at the checkout."""
    mounts = []
    for entry in entries:
        path = Path(os.path.normpath(checkout / os.path.expanduser(entry)))  # noqa: PTH111 - It never raises.
        if not os.access(path, os.R_OK):
            raise SetupError(
                f"`sandbox.mounts` names {entry}, but there is no {path} to read. Create it, or remove it."
            )
        real = path.resolve()
        if checkout.is_relative_to(real) or real.is_relative_to(checkout / ".git") or real.is_relative_to("/proc"):
            raise SetupError(
                f"`sandbox.mounts` names {entry}, which would show the tests saved credentials. Name a narrower path."
            )
        if path.is_relative_to(checkout) and real != path:
            raise SetupError(f"`sandbox.mounts` names {entry}, which is a link in the repository. Name its target.")
        mounts.append(path)
    return mounts


def usable_mounts(mounts: Iterable[Path], checkout: Path, tree: Path) -> list[Path]:
    """Return the mounts that have a safe mount point in this copy."""
    return [path for path in mounts if not path.is_relative_to(checkout) or _make_mount_point(tree, checkout, path)]


def open_sockets(folders: Iterable[Path]) -> set[Path]:
    """Return the sockets in these folders. They must be covered: a read-only mount does not stop a connection."""
    bound = set()
    with suppress(OSError):
        rows = os.fsdecode(Path("/proc/net/unix").read_bytes()).split("\n")
        bound = {os.path.realpath(name) for name in {row[row.index(" /") + 1 :] for row in rows if " /" in row}}
    found = set()
    for folder in folders:
        real = f"{os.path.realpath(folder)}/"
        found |= {folder / name.removeprefix(real) for name in bound if name.startswith(real)}
        # The kernel's list lacks those of other containers, and those that were opened by a relative name.
        with suppress(OSError), os.scandir(folder) as entries:
            found |= {Path(each.path) for each in entries if not (each.is_symlink() or each.is_file() or each.is_dir())}
    return {path for path in found if os.access(path, os.F_OK) and path.is_socket()}


def _make_mount_point(tree: Path, checkout: Path, source: Path) -> bool:
    """Make a mount point without following links. bwrap would follow them, and Docker would give it to root."""
    relative = source.relative_to(checkout)
    point = tree / relative
    with suppress(OSError):
        if not any((tree / step).is_symlink() for step in (relative, *relative.parents)):
            (point if source.is_dir() else point.parent).mkdir(parents=True, exist_ok=True)
            if not point.exists():
                point.touch()
            return point.is_dir() == source.is_dir()
    return False
