"""Runs under the project's Python before its tests, and makes them import the code in the tree.

Prints shell assignments. Like the other helpers here, it uses only the standard library of Python 3.7.
"""

import importlib.util
import json
import os
import shlex
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).parent
ORDERS = json.loads((HERE / "orders.json").read_text())
TREE = Path(ORDERS["tree"]).resolve()
CHECKOUT = Path(ORDERS["checkout"]).resolve()
MANIFESTS = {"pyproject.toml", "setup.py", "setup.cfg"}
NOT_SOURCE = {"tests", "test", "docs", "examples", "build", "dist", "node_modules", "setup", "conftest", "__init__"}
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
        if child.is_dir() and not child.is_symlink() and child.name not in NOT_SOURCE and child.name[0] != ".":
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


def local_installs():
    """For each module that was installed as a copy of a folder on this machine, that folder."""
    from urllib.parse import unquote, urlparse

    folders = {}
    for record in (file for entry in sys.path for file in Path(entry).glob("*.dist-info/direct_url.json")):
        origin = json.loads(record.read_text())
        if "dir_info" in origin and not origin["dir_info"].get("editable") and record.with_name("RECORD").exists():
            for line in record.with_name("RECORD").read_text().splitlines():
                file = Path(line.split(",")[0])
                if file.suffix == ".py" and file.parts[0] != "..":
                    folders[Path(file.parts[0]).stem] = Path(unquote(urlparse(origin["url"]).path)).resolve()
    return folders


def replace_installed(installed, source):
    """Give the tree what only the build makes; then let the installed copy be the tree's, if it is ours to change."""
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
            shutil.copy(str(file), str(target))
    ours = within(installed, TREE) or within(installed, Path(ORDERS["home"]).resolve())
    if ours and os.access(str(installed.parent), os.W_OK):
        shutil.rmtree(str(installed)) if installed.is_dir() else installed.unlink()
        installed.symlink_to(source)


def claim(root, project, local):
    """The modules under a source root that are the project's own, and whether the root must lead the import path."""
    own, needed = {}, False
    is_main = project == Path.cwd().resolve()
    places = [(name, source, found_at(name)) for name, source in modules(root, namespaces=root != project)]
    shadows = any(is_standard(name, place) for name, _, place in places)
    for name, source, place in places:
        if is_standard(name, place):
            continue
        if place is None:
            needed = needed or (is_main and root.name == "src" and not shadows)
        elif is_installed(place):
            if not (is_main or name in local):
                continue
            replace_installed(place, source)
            needed = True
        elif not within(place, TREE):
            if not (is_main or within(place, CHECKOUT)):
                continue
            needed = True
        elif "build" in place.relative_to(TREE).parts:
            needed = True
        own[name] = str(root)
    return own, needed


def moved_paths():
    """Without a sandbox the tree is not where the checkout is, and editable installs still point at the checkout."""
    entries = [Path(entry).resolve() for entry in sys.path] if CHECKOUT != TREE else []
    prefix = Path(sys.prefix).resolve()
    moved = [e for e in entries if within(e, CHECKOUT) and not is_installed(e) and not within(e, prefix)]
    return [str(TREE / entry.relative_to(CHECKOUT)) for entry in moved]


def main():
    sys.path.remove(str(HERE))
    here, local, own, roots = Path.cwd().resolve(), local_installs(), {}, []
    for project in dict.fromkeys([here, *projects(TREE)]):
        for root in source_roots(project):
            names, needed = claim(root, project, {name for name in local if name not in own})
            own = {**names, **own}
            roots += [str(root)] if needed else []
    this_project = (here, CHECKOUT / here.relative_to(TREE))
    lost = sorted(name for name, folder in local.items() if folder in this_project and name not in {*own, *NOT_SOURCE})
    if lost:
        (HERE / "stale.txt").write_text(
            f"The tests would import the installed copy of `{lost[0]}`, whose sources were not found in the tree. "
            "Install the project with `pip install -e`."
        )
    (HERE / "own.json").write_text(json.dumps(own))
    path = [*roots, *moved_paths(), *filter(None, [os.environ.get("PYTHONPATH")]), str(HERE)]
    print("export PYTHONPATH=" + shlex.quote(os.pathsep.join(dict.fromkeys(path))))
    print("miracle_pytest=" + ("yes" if found_at("pytest") else ""))


if __name__ == "__main__":
    main()
