"""One tiny project for each test runner. In all of them `add` subtracts, and `double` works and has a test."""

import fcntl
import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.support.programs import TOOLS, path_with, require
from tests.support.projects import BUGGY, CALC, NEW_TEST, make_repository, write_files

NODE_MODULES = TOOLS / "node" / "node_modules"
MAVEN_REPOSITORY = Path("/usr/share/maven-repo")


@dataclass(frozen=True)
class Ecosystem:
    files: dict
    source: str
    test_file: str
    new_test: dict  # A new file, whose test fails until `fix` is applied.
    old_id: str
    new_id: str
    programs: tuple = ()
    node_packages: tuple = ()
    needs: dict = field(default_factory=dict)  # Files of the machine, by the Debian package that has them.

    @property
    def fix(self):
        return {self.source: self.files[self.source].replace("a - ", "a + ")}

    def create(self, path, extra_files=None, directory="."):
        """A repository with the project in `directory`. Skips the test if a tool is missing."""
        require(*self.programs)
        for package, file in self.needs.items():
            if not file.exists():
                pytest.skip(f"the program `{package}` is not installed")
        files = {name: text for name, text in (self.files | (extra_files or {})).items() if text is not None}
        make_repository(path, {f"{directory}/{name}": text for name, text in files.items()})
        for package in self.node_packages:
            link_package(path / directory, package)
        if "go" in self.programs:
            share_go_cache()
        return path


def _add_to_path(folder):
    if str(folder) not in os.environ["PATH"].split(os.pathsep):
        os.environ["PATH"] = path_with(folder)


def share_go_cache():
    """Put a `go` on PATH that starts from a compiled standard library, which takes a quarter of a minute to build."""
    go = Path(shutil.which("go"))
    if go.is_relative_to(TOOLS / "go-cache"):
        return
    version = subprocess.run([go, "env", "GOVERSION"], check=True, capture_output=True, text=True).stdout.split()[0]
    folder = TOOLS / "go-cache" / version
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    script = _GO_WITH_CACHE.format(go=go, cache=folder / "share")
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "bin/go").exists() or (folder / "bin/go").read_text() != script:
            with tempfile.TemporaryDirectory() as sample:
                write_files(Path(sample), ECOSYSTEMS["go"].files)
                env = {"PATH": os.environ["PATH"], "HOME": sample, "GOGC": "400", "GOCACHE": str(folder / "share")}
                for flags in ([], ["-cover"]):
                    subprocess.run([go, "test", *flags], cwd=sample, env=env, check=True, capture_output=True)
            (folder / "bin/go").write_text(script)
            (folder / "bin/go").chmod(0o755)
    _add_to_path(folder / "bin")


def link_package(project, package):
    """As pnpm would: links to one store, which the sandbox shows because its programs are on PATH."""
    if not (NODE_MODULES / package).exists():
        pytest.skip(f"the program `{package}` is not installed")
    _add_to_path(NODE_MODULES / ".bin")
    (project / "node_modules/.bin").mkdir(parents=True, exist_ok=True)
    (project / "node_modules" / package).symlink_to(NODE_MODULES / package)
    (project / "node_modules/.bin" / package).symlink_to((NODE_MODULES / ".bin" / package).readlink())


def _unittest(name, check):
    return (
        f"import unittest\n\nfrom calc import {name}\n\n\nclass Test{name.title()}(unittest.TestCase):\n"
        f"    def test_{name}(self):\n        self.assertEqual({check})\n"
    )


def _javascript(runner, script, header, check, folder="test"):
    modules = runner == "vitest"
    source = "function add(a, b) {\n  return a - b;\n}\n\nfunction double(a) {\n  return a * 2;\n}\n\n"
    source += "export { add, double };\n" if modules else "module.exports = { add, double };\n"
    manifest = {"name": "calc", "version": "1.0.0", "scripts": {"test": script}}
    manifest |= {"type": "module"} if modules else {}
    manifest |= {} if runner == "node" else {"devDependencies": {runner: "*"}}

    def test(name, title, actual, expected):
        load = f'import {{ {name} }} from "../calc.js";' if modules else f'const {{ {name} }} = require("../calc.js");'
        return f'{header}{load}\n\nit("{title}", () => {{\n  {check.format(actual, expected)};\n}});\n'

    return Ecosystem(
        files={
            "package.json": json.dumps(manifest, indent=2) + "\n",
            ".gitignore": "node_modules\n",
            "calc.js": source,
            f"{folder}/calc.test.js": test("double", "doubles", "double(4)", 8),
        },
        source="calc.js",
        test_file=f"{folder}/calc.test.js",
        new_test={f"{folder}/add.test.js": test("add", "adds", "add(2, 3)", 5)},
        old_id=f"{folder}/calc.test.js::doubles",
        new_id=f"{folder}/add.test.js::adds",
        programs=("node",),
        node_packages=() if runner == "node" else (runner,),
    )


def _go_test(name, call, expected):
    return (
        f'package calc\n\nimport "testing"\n\nfunc Test{name}(t *testing.T) {{\n'
        f'\tif got := {call}; got != {expected} {{\n\t\tt.Errorf("got %d", got)\n\t}}\n}}\n'
    )


def _java_test(name, method, expected, call):
    return (
        "package calc;\n\nimport static org.junit.Assert.assertEquals;\n\nimport org.junit.Test;\n\n"
        f"public class {name} {{\n    @Test\n    public void {method}() {{\n"
        f"        assertEquals({expected}, Calc.{call});\n    }}\n}}\n"
    )


def _java(build_files, program, needs):
    return Ecosystem(
        files=build_files
        | {
            "src/main/java/calc/Calc.java": (
                "package calc;\n\npublic class Calc {\n    public static int add(int a, int b) {\n"
                "        return a - b;\n    }\n\n"
                "    public static int twice(int a) {\n        return a * 2;\n    }\n}\n"
            ),
            "src/test/java/calc/CalcTest.java": _java_test("CalcTest", "doubles", 8, "twice(4)"),
        },
        source="src/main/java/calc/Calc.java",
        test_file="src/test/java/calc/CalcTest.java",
        new_test={"src/test/java/calc/AddTest.java": _java_test("AddTest", "adds", 5, "add(2, 3)")},
        old_id="calc.CalcTest::doubles",
        new_id="calc.AddTest::adds",
        programs=("javac", program),
        needs={"junit4": MAVEN_REPOSITORY / "junit/junit/4.x"} | needs,
    )


_GO_WITH_CACHE = """\
#!/bin/sh
own=${{GOCACHE:-$HOME/.cache/go-build}}
[ -e "$own/README" ] || {{ mkdir -p "$own" && cp -rsn "{cache}"/?? "$own" 2> /dev/null; }}
exec "{go}" "$@"
"""
_ASSERT = 'const assert = require("node:assert");\n'
_EXPECT = "expect({}).toBe({})"
_EQUAL = "assert.strictEqual({}, {})"
_CARGO_LIBRARY = """\
pub fn add(a: i32, b: i32) -> i32 {
    a - b
}

pub fn double(a: i32) -> i32 {
    a * 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_zero() {
        assert_eq!(double(0), 0);
    }
}
"""
_POM = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>example</groupId>
  <artifactId>calc</artifactId>
  <version>1.0</version>
  <properties>
    <maven.compiler.source>11</maven.compiler.source>
    <maven.compiler.target>11</maven.compiler.target>
    <forkCount>0</forkCount>
  </properties>
  <dependencies>
    <dependency>
      <groupId>junit</groupId>
      <artifactId>junit</artifactId>
      <version>4.x</version>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
"""
_GRADLE_BUILD = """\
apply plugin: 'java'

dependencies {
    testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar')
}
"""
_PLUGINS = MAVEN_REPOSITORY / "org/apache/maven/plugins"

_RUBY = "module Calc\n  def self.add(a, b)\n    a - b\n  end\n\n  def self.double(a)\n    a * 2\n  end\nend\n"


def _rspec(title, actual, expected):
    example = f'  it "{title}" do\n    expect(Calc.{actual}).to eq({expected})\n  end\n'
    return f'require "calc"\n\nRSpec.describe Calc do\n{example}end\n'


def _minitest(name, actual, expected):
    method = f"  def test_{name}\n    assert_equal {expected}, Calc.{actual}\n  end\n"
    return f'require "minitest/autorun"\nrequire "calc"\n\nclass {name.title()}Test < Minitest::Test\n{method}end\n'


_PHP = """\
<?php

namespace App;

class Calc
{
    public static function add($a, $b) { return $a - $b; }

    public static function double($a) { return $a * 2; }
}
"""
_PHPUNIT = """\
<phpunit bootstrap="vendor/autoload.php" stopOnFailure="true">
  <testsuites><testsuite name="all"><directory>./tests</directory></testsuite></testsuites>
</phpunit>
"""


def _phpunit(name, actual, expected):
    check = f"        $this->assertSame({expected}, Calc::{actual});\n"
    method = f"    public function test{name}(): void\n    {{\n{check}    }}\n"
    header = "<?php\n\nnamespace App\\Tests;\n\nuse App\\Calc;\nuse PHPUnit\\Framework\\TestCase;\n\n"
    return f"{header}class {name}Test extends TestCase\n{{\n{method}}}\n"


ECOSYSTEMS = {
    "pytest": Ecosystem(
        CALC,
        "calc.py",
        "tests/test_calc.py",
        {"tests/test_add.py": NEW_TEST},
        "tests.test_calc::test_double",
        "tests.test_add::test_add",
    ),
    "unittest": Ecosystem(
        {"calc.py": BUGGY, "tests/test_calc.py": _unittest("double", "double(4), 8")},
        "calc.py",
        "tests/test_calc.py",
        {"tests/test_add.py": _unittest("add", "add(2, 3), 5")},
        "tests.test_calc.TestDouble::test_double",
        "tests.test_add.TestAdd::test_add",
    ),
    "jest": _javascript("jest", "jest", "", _EXPECT),
    "vitest": _javascript("vitest", "vitest", 'import { expect, it } from "vitest";\n', _EXPECT),
    "mocha": _javascript("mocha", "mocha", _ASSERT, _EQUAL),
    "node": _javascript("node", "node --test", _ASSERT + 'const { it } = require("node:test");\n', _EQUAL),
    "rspec": Ecosystem(
        {".rspec": "--order random\n", "lib/calc.rb": _RUBY, "spec/calc_spec.rb": _rspec("doubles", "double(4)", 8)},
        "lib/calc.rb",
        "spec/calc_spec.rb",
        {"spec/add_spec.rb": _rspec("adds", "add(2, 3)", 5)},
        "spec/calc_spec.rb::Calc doubles",
        "spec/add_spec.rb::Calc adds",
        programs=("rspec",),
    ),
    "minitest": Ecosystem(
        {"Gemfile": 'gem "minitest"\n', "lib/calc.rb": _RUBY, "test/calc_test.rb": _minitest("double", "double(4)", 8)},
        "lib/calc.rb",
        "test/calc_test.rb",
        {"test/add_test.rb": _minitest("add", "add(2, 3)", 5)},
        "DoubleTest::test_double",
        "AddTest::test_add",
        programs=("ruby", "bundle"),
    ),
    "phpunit": Ecosystem(
        {
            "composer.json": json.dumps({"autoload": {"psr-4": {"App\\": "src/"}}}),
            "phpunit.xml.dist": _PHPUNIT,
            ".gitignore": "vendor\n",
            "src/Calc.php": _PHP,
            "tests/DoubleTest.php": _phpunit("Double", "double(4)", 8),
        },
        "src/Calc.php",
        "tests/DoubleTest.php",
        {"tests/AddTest.php": _phpunit("Add", "add(2, 3)", 5)},
        "App.Tests.DoubleTest::testDouble",
        "App.Tests.AddTest::testAdd",
        programs=("phpunit", "composer"),
    ),
    "go": Ecosystem(
        {
            "go.mod": "module example.invalid/calc\n\ngo 1.21\n",
            "calc.go": (
                "package calc\n\nfunc Add(a, b int) int {\n\treturn a - b\n}\n\n"
                "func Double(a int) int {\n\treturn a * 2\n}\n"
            ),
            "calc_test.go": _go_test("Double", "Double(4)", 8),
        },
        "calc.go",
        "calc_test.go",
        {"add_test.go": _go_test("Add", "Add(2, 3)", 5)},
        "example.invalid/calc::TestDouble",
        "example.invalid/calc::TestAdd",
        programs=("go",),
    ),
    "cargo": Ecosystem(
        {
            "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
            ".gitignore": "target\nCargo.lock\n",
            "src/lib.rs": _CARGO_LIBRARY,
            "tests/double.rs": "#[test]\nfn doubles() {\n    assert_eq!(calc::double(4), 8);\n}\n",
        },
        "src/lib.rs",
        "tests/double.rs",
        {"tests/add.rs": "#[test]\nfn adds() {\n    assert_eq!(calc::add(2, 3), 5);\n}\n"},
        "calc::double::doubles",
        "calc::add::adds",
        programs=("cargo",),
    ),
    "maven": _java(
        {"pom.xml": _POM, ".gitignore": "target\n", ".mvn/maven.config": f"-Dmaven.repo.local={MAVEN_REPOSITORY}\n"},
        "mvn",
        {
            "libsurefire-java": _PLUGINS / "maven-surefire-plugin",
            "libmaven-compiler-plugin-java": _PLUGINS / "maven-compiler-plugin",
            "libmaven-resources-plugin-java": _PLUGINS / "maven-resources-plugin",
        },
    ),
    "gradle": _java({"build.gradle": _GRADLE_BUILD, ".gitignore": "build\n.gradle\n"}, "gradle", {}),
}
