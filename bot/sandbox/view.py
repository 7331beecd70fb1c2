"""What a bubblewrap sandbox sees of the host's files, as arguments for bwrap."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from bot.sandbox.base import OWN_FOLDER
from bot.sandbox.toolchain import SYSTEM, home_of, private_folders
from bot.sandbox.variables import network_file_variables, without_logins

# /etc is shown by name, since a list of what to hide would never be complete and root can read all of it.
_ETC = """
    alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl-* nsswitch.conf host.conf gai.conf protocols services
    localtime timezone locale.alias os-release debian_version lsb-release *-release mime.types magic shells terminfo
    fonts ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates pki/ca-trust pki/tls/certs pki/tls/cert.pem
    pki/tls/openssl.cnf crypto-policies python3* java* .java maven/m2.conf maven/logging perl php R mono
    ImageMagick* texmf xml papersize
"""
_INDEX_SETTING = re.compile(
    r"\s*(\[\w+\]\s*$|((extra-)?index-url|find-links|trusted-host|no-index|cert|proxy|(@[\w.-]+:)?registry|cafile)\s*[=:])"
)
# Files in installations where package managers keep logins.
_LOGIN_FILES = (".env", ".netrc", ".npmrc", "etc/npmrc", ".condarc", "pip.conf", ".git/config", "credentials.toml")


def system_arguments() -> Iterator[str]:
    for folder in SYSTEM:
        if folder.is_symlink():
            yield from ("--symlink", str(folder.readlink()), str(folder))
        elif folder.is_dir():
            yield from read_only(folder)
    etc = dict.fromkeys(found for pattern in _ETC.split() for found in sorted(Path("/etc").glob(pattern)))
    for path in [*etc, Path("/sys/devices/system/cpu")]:
        if path.is_symlink() and os.path.realpath(path).startswith("/usr/"):
            yield from ("--symlink", os.path.realpath(path), str(path))
        elif os.access(path, os.R_OK):
            yield from read_only(path)


def own_etc_arguments(scratch: Path) -> Iterator[str]:
    """Java and ssh take the home folder from `passwd`. The host's name must resolve, or some libraries stall."""
    uid, gid, name = os.getuid(), os.getgid(), user_name()
    others = "root:x:0:0::/root:/bin/sh\n" * bool(uid) + "nobody:x:65534:65534::/:/bin/false\n"
    files = {
        "passwd": f"{name}:x:{uid}:{gid}::{OWN_FOLDER}/home:/bin/sh\n{others}",
        "group": f"{name}:x:{gid}:\n" + "root:x:0:\n" * bool(gid) + "nogroup:x:65534:\n",
        "hosts": f"127.0.0.1 localhost {os.uname().nodename}\n::1 localhost ip6-localhost\n",
        "maven/settings.xml": "<settings/>\n",
    }
    for path, content in files.items():
        yield from _file(scratch, f"/etc/{path}", content)


def user_name() -> str:
    return "miracle" if os.getuid() else "root"


def network_arguments(scratch: Path, checkout: Path, environ: Mapping[str, str]) -> Iterator[str]:
    """Name servers, certificates, and where the user's package managers look, without their logins."""
    home = home_of(environ)
    pip = _index_settings([Path("/etc/pip.conf")])
    users_pip = _index_settings([home / ".pip/pip.conf", home / ".config/pip/pip.conf"][::-1], first_only=True)
    npm = _index_settings([Path("/etc/npmrc"), home / ".npmrc"])
    yield from _file(scratch, "/etc/pip.conf", pip)
    yield from _file(scratch, "/etc/xdg/pip/pip.conf", users_pip)
    yield from _file(scratch, "/etc/npmrc", npm)
    mentions = " ".join([pip, users_pip, npm, *network_file_variables(environ).values()])
    named = {Path(path) for path in re.findall(r"(?:(?<=file://)|(?<![^\s=]))/[^\s]+", mentions)}
    private = private_folders(checkout, environ)
    shown = [path for path in sorted(named) if not any(folder.is_relative_to(path) for folder in private)]
    for path in [Path("/etc/resolv.conf"), Path("/etc/hosts"), *shown]:
        if os.access(path, os.R_OK) and not path.is_relative_to(checkout) and not _in_system_view(path):
            yield from read_only(path)


def hiding_arguments(shown: Sequence[Path], environ: Mapping[str, str]) -> Iterator[str]:
    """Cover what is private but lies within something that is shown."""
    for folder in (home_of(environ), Path(environ.get("RUNNER_TEMP") or "/")):
        if folder.is_dir() and any(top in folder.resolve().parents for top in SYSTEM) and len(folder.parts) > 3:
            yield from ("--tmpfs", str(folder.resolve()))
    for top in [*shown, Path("/usr"), Path("/usr/local")]:
        for name in _LOGIN_FILES:
            with suppress(OSError):
                if stat.S_ISREG((top / name).lstat().st_mode):
                    yield from ("--ro-bind", os.devnull, str(top / name))


def socket_arguments(shown: Sequence[Path]) -> Iterator[str]:
    """A socket takes connections even on a read-only mount, so each that is open in a shown folder is covered."""
    with suppress(OSError):
        rows = os.fsdecode(Path("/proc/net/unix").read_bytes()).split("\n")
        for name in {row[row.index(" /") + 1 :] for row in rows if " /" in row}:
            real = Path(os.path.realpath(name))
            for top in shown:
                if real.is_relative_to(source := os.path.realpath(top)) and _is_socket(real):
                    yield from ("--ro-bind", os.devnull, str(top / real.relative_to(source)))


def read_only(path: Path) -> tuple[str, ...]:
    return ("--ro-bind-try", str(path), str(path))


def _is_socket(path: Path) -> bool:
    with suppress(OSError):
        return path.is_socket()
    return False


def _in_system_view(path: Path) -> bool:
    return any(
        path.is_relative_to(top) for top in (*SYSTEM, "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/ssl/cert.pem")
    )


def _file(scratch: Path, path: str, content: str) -> tuple[str, ...]:
    source = scratch / path.replace("/", "-")
    source.write_bytes(os.fsencode(content))
    return ("--ro-bind", str(source), path)


def _index_settings(files: Iterable[Path], *, first_only: bool = False) -> str:
    texts = [os.fsdecode(file.read_bytes()) for file in files if os.access(file, os.R_OK)]
    lines, kept = [], False
    for line in "\n".join(texts[:1] if first_only else texts).splitlines():
        kept = bool(_INDEX_SETTING.match(line)) or (kept and line[:1].isspace() and "=" not in line)
        if kept:
            lines.append(without_logins(line) + "\n")
    return "".join(lines)
