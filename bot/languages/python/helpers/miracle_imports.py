"""Runs under the project's Python before its tests, and makes them import the code in the tree.

Prints shell assignments. Like the other helpers here, it uses only the standard library of Python 3.7.
"""

import importlib.util
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import unquote, urlparse

HERE = Path(__file__).parent
OPTIONS = json.loads((HERE / "options.json").read_text())
TREE = Path(OPTIONS["tree"]).resolve()
CHECKOUT = Path(OPTIONS["checkout"]).resolve()
MANIFESTS = {"pyproject.toml", "setup.py", "setup.cfg"}
NOT_SOURCE = {"tests", "test", "docs", "examples", "build", "dist", "node_modules", "setup", "conftest"}
NOT_SOURCE |= {"__init__", "__main__"}
COMPILED = (".so", ".pyd", ".dylib")


def within(path, folder):
    return folder == path or folder in path.parents


def is_installed(path):
    return "site-packages" in path.parts or "dist-packages" in path.parts


def projects(folder, depth=3):
    """The folders from which a package may have been installed."""
    names = {path.name for path in folder.iterdir()}
    if "pyvenv.cfg" in names:
        return
    if names & MANIFESTS:
        yield folder
    for child in sorted(folder.iterdir()) if depth else ():
        is_open = child.is_dir() and not child.is_symlink() and os.access(child, os.R_OK | os.X_OK)
        if is_open and child.name not in NOT_SOURCE and child.name[0] != ".":
            yield from projects(child, depth - 1)


def source_roots(project):
    nested = [project / name for name in ("src", "lib", "python")]
    return [root for root in nested if root.is_dir() and not (root / "__init__.py").exists()] + [project]


def modules(root, namespaces):
    for path in sorted(root.iterdir()):
        is_package = (path / "__init__.py").exists() or (namespaces and path.is_dir() and any(path.rglob("*.py")))
        if (is_package or path.suffix == ".py") and path.stem.isidentifier() and path.stem not in NOT_SOURCE:
            yield path.stem, path


def found_at(name):
    """Where `import name` would look now."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    places = spec and (list(spec.submodule_search_locations or ()) or [spec.origin])
    return Path(places[0]).resolve() if places and places[0] else None


def is_standard(name, place):
    return name in sys.builtin_module_names or (
        place and not is_installed(place) and within(place, Path(os.__file__).resolve().parent)
    )


def origin(distribution):
    """The file or folder on this machine that it was installed from, and whether as a copy."""
    record = distribution / "direct_url.json"
    facts = json.loads(record.read_text()) if record.exists() else {}
    address = urlparse(facts.get("url", ""))
    path = Path(unquote(address.path)).resolve() if address.scheme == "file" else None
    return path, not facts.get("dir_info", {}).get("editable")


def provides(distribution):
    record = distribution / "RECORD"
    lines = record.read_text("utf-8", "replace").splitlines() if record.exists() else []
    files = (Path(line.split(",")[0]) for line in lines)
    return {Path(file.parts[0]).stem for file in files if file.suffix == ".py" and file.parts[0] != ".."}


def is_copy_of(installed, source, project, is_main):
    """Whether an installed module is the project's own, and not another package of the same name."""
    owners = [folder for folder in installed.parent.glob("*.dist-info") if installed.stem in provides(folder)]
    if not owners:
        return is_main
    manifests = "".join(
        (project / name).read_text("utf-8", "replace") for name in MANIFESTS if (project / name).exists()
    )
    names = (re.sub("[_.]", "[-_.]", owner.name.partition("-")[0]) for owner in owners)
    is_named = any(re.search(rf"""name\s*=\s*["']?{name}["',\s]""", manifests, re.IGNORECASE) for name in names)
    is_local = any(origin(owner)[0] for owner in owners)
    shared = [(installed / file.relative_to(source)).exists() for file in source.rglob("[!_]*.py")]
    return is_local or (is_main and (is_named or sum(shared) > len(shared) / 2))


def replace_installed(installed, source):
    """Copy files that only the build makes into the tree. Then, if we may, make the installed copy a link to it."""
    if installed.is_symlink() or installed.is_dir() != source.is_dir():
        return
    if installed.is_dir() and not (source / "__init__.py").exists():  # A namespace, which others may share.
        for child in source.iterdir():
            if (installed / child.name).exists():
                replace_installed(installed / child.name, child)
        return
    tracked = set((HERE / "tracked.txt").read_text("utf-8", "surrogateescape").split("\n"))
    for file in installed.rglob("*") if installed.is_dir() else ():
        target = source / file.relative_to(installed)
        from_source = file.suffix in COMPILED and target.with_name(file.name.split(".")[0] + ".py").exists()
        made = file.is_file() and file.suffix != ".pyc" and str(target.relative_to(TREE)) not in tracked
        if made and not from_source and not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
    ours = within(installed, TREE) or within(installed, Path(OPTIONS["home"]).resolve())
    if ours and os.access(installed.parent, os.W_OK):
        shutil.rmtree(installed) if installed.is_dir() else installed.unlink()
        installed.symlink_to(source)


def claim(root, project):
    """The modules under a source root that are the project's own, and whether the root must lead the import path."""
    own, needed, clashes = {}, False, False
    is_main = project == Path.cwd().resolve()
    for name, source in modules(root, namespaces=root != project):
        place = found_at(name)
        if is_standard(name, place):
            clashes = True
        elif place and is_installed(place):
            if is_copy_of(place, source, project, is_main):
                replace_installed(place, source)
                own[name], needed = str(root), True
            else:
                clashes = True
        elif place and (is_main or within(place, CHECKOUT)):
            own[name], needed = str(root), needed or place != source.resolve()
        elif is_main:
            own[name] = str(root)
    # Sources that are not installed at all are put within reach, unless they would hide another package.
    return own, needed or (is_main and root.name == "src" and bool(own) and not clashes)


def unmatched_copies(own):
    """Modules that were installed as copies from this project, and are in no source root."""
    here = Path.cwd().resolve()
    this_project = (here, CHECKOUT / here.relative_to(TREE))
    for distribution in (file.parent for entry in sys.path for file in Path(entry).glob("*.dist-info/direct_url.json")):
        folder, is_copy = origin(distribution)
        if is_copy and folder in this_project:
            yield from sorted(provides(distribution) - set(own) - NOT_SOURCE)


def moved_paths():
    """Without a sandbox the tree is not where the checkout is, and editable installs still point at the checkout."""
    entries = [Path(entry).resolve() for entry in sys.path] if CHECKOUT != TREE else []
    prefix = Path(sys.prefix).resolve()
    moved = [e for e in entries if within(e, CHECKOUT) and not is_installed(e) and not within(e, prefix)]
    return [str(TREE / entry.relative_to(CHECKOUT)) for entry in moved]


def arrange():
    """Return the folders that must lead the import path."""
    own, roots = {}, []
    for project in dict.fromkeys([Path.cwd().resolve(), *projects(TREE)]):
        for root in source_roots(project):
            names, needed = claim(root, project)
            own = {**names, **own}
            roots += [str(root)] if needed else []
    (HERE / "own.json").write_text(json.dumps(own))
    lost = next(unmatched_copies(own), None)
    if lost:
        (HERE / "stale.txt").write_text(
            f"The tests would import the installed copy of `{lost}`, whose sources were not found in the tree. "
            "Install the project with `pip install -e`."
        )
    return roots + moved_paths()


def main():
    sys.path[:] = [entry for entry in sys.path if Path(entry) != HERE]
    try:
        roots = arrange()
    except (OSError, ValueError) as error:
        roots = []
        (HERE / "stale.txt").write_text(f"It could not be made sure that the tests import the tree's code: {error!a}")
    path = [*roots, *filter(None, [os.environ.get("PYTHONPATH")]), str(HERE)]
    print("export PYTHONPATH=" + shlex.quote(os.pathsep.join(dict.fromkeys(path))))
    print("miracle_pytest=" + ("yes" if found_at("pytest") else ""))


if __name__ == "__main__":
    main()
