import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.languages.manifests import dependencies, fixers
from bot.workspace import open_workspace
from tests.support.projects import make_repository

MANIFESTS = {
    "requirements-dev.txt": (
        "# tools\nFoo_Bar[x]>=1 ; python_version<'4'  # see https://example.com\n\n-r base.txt\n-e .\n"
        "six==1 \\\n  --hash=sha256:00\nlib @ git+https://example.com/lib\n--extra-index-url https://example.com/s\n",
        {"foo-bar", "six", "lib from git+https://example.com/lib", "packages from https://example.com/s"},
    ),
    "pyproject.toml": (
        "[project]\ndependencies = ['a>=1']\n[project.optional-dependencies]\nx = ['b']\n"
        "[dependency-groups]\ndev = ['c', {include-group = 'x'}]\n[build-system]\nrequires = ['d']\n"
        "[tool.poetry.dependencies]\npython = '^3'\ne = '1'\n[tool.poetry.group.dev.dependencies]\nf = {git = 'url'}\n",
        {"a", "b", "c", "d", "e", "f from url"},
    ),
    "setup.cfg": ("[options]\ninstall_requires =\n  a>=1\n  b\n[options.extras_require]\nx = c\n", {"a", "b", "c"}),
    "setup.py": (
        "NEEDS = ['a>=1']\nsetup(name='me', install_requires=NEEDS + ['b'], extras_require={'x': ['c']})\n",
        {"a", "b", "c"},
    ),
    "Pipfile": ("[packages]\na = '*'\n[dev-packages]\nb = {version = '1'}\n", {"a", "b"}),
    "web/package.json": (
        '{"dependencies": {"@s/a": "^1", "own": "workspace:*"},\n"devDependencies": {"b": "npm:other@1"}}',
        {"@s/a", "b from npm:other@1"},
    ),
    "go.mod": (
        "module me\n\ngo 1.22\nrequire example.com/a v1.0.0\nrequire (\n\texample.com/b v1.0.0 // indirect\n)\n"
        "replace example.com/a => example.com/fork v1.0.0\nreplace example.com/b => ../b\n",
        {"example.com/a", "example.com/b", "example.com/a from example.com/fork"},
    ),
    "Cargo.toml": (
        "[dependencies]\na = '1'\nown = {path = '../own'}\nalias = {package = 'b', version = '1'}\n"
        "[target.'cfg(unix)'.dev-dependencies]\nc = '1'\n",
        {"a", "b", "c"},
    ),
    "pom.xml": (
        '<project xmlns="urn:pom"><artifactId>me</artifactId>\n<dependencies><dependency>'
        "<groupId>org.a</groupId><artifactId>b</artifactId></dependency></dependencies></project>",
        {"org.a:b"},
    ),
    "build.gradle.kts": (
        'implementation("org.a:b:1.0")\n// api("org.a:old:1")\napi(project(":core"))\n'
        'api(group = "org.c", name = "d")\n',
        {"org.a:b", "org.c:d"},
    ),
}


@pytest.mark.parametrize("path", MANIFESTS)
@pytest.mark.parametrize("saved_on_windows", [False, True])
def test_a_manifest_gives_its_dependencies(path, saved_on_windows):
    text, expected = MANIFESTS[path]
    content = text.replace("\n", "\r\n").encode("utf-8-sig") if saved_on_windows else text.encode()

    assert set(map(str, dependencies(path, content))) == expected


@pytest.mark.parametrize("content", [b"{", b"[]", b'{"dependencies": {"a": 1}}'])
def test_a_malformed_manifest_is_told_apart_from_an_empty_one(content):
    assert dependencies("package.json", content) is None
    assert dependencies("package.json", b"{}") == set()


@given(st.sampled_from(sorted(MANIFESTS)), st.integers(0, 300), st.integers(0, 20), st.binary(max_size=5))
def test_a_damaged_manifest_is_read_or_rejected_but_never_crashes(path, start, length, filler):
    content = MANIFESTS[path][0].encode()

    declared = dependencies(path, content[:start] + filler + content[start + length :])

    assert all(isinstance(each.name, str) for each in declared or ())


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"README.md": "", "package.json": "{"}, []),
        ({"pyproject.toml": "[tool.black]\n[tool.isort]\n"}, ["isort .", "black ."]),
        ({".pre-commit-config.yaml": "- id: ruff\n- id: ruff-format\n"}, ["ruff check --fix .", "ruff format ."]),
        ({".prettierrc": ""}, ["node_modules/.bin/prettier --write ."]),
        ({".prettierrc": "", "package.json": '{"scripts": {"format": "tidy"}}'}, ["npm run format"]),
        ({"go.mod": "", "Cargo.toml": ""}, ["go fmt ./...", "cargo fmt --all"]),
    ],
)
def test_only_the_fixers_that_a_project_configures_are_found(files, commands, tmp_path):
    with open_workspace(make_repository(tmp_path, files)) as workspace:
        assert fixers(workspace, workspace.tracked_tree()) == commands
