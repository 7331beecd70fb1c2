"""PHP, from detection to the verdict, with the real PHPUnit and Composer."""

import json
import shutil
import subprocess

import pytest

from bot.languages.manifests import dependencies
from bot.languages.php.config import COMPOSER_SPLITTER
from tests.support.ecosystems import ECOSYSTEMS
from tests.support.projects import make_repository, write_files
from tests.support.proofs import open_project, rules
from tests.support.suites import open_suite, statuses

PHP = ECOSYSTEMS["phpunit"]
TEST, CHECK = PHP.test_file, "$this->assertSame(8, Calc::double(4));"
ROWS = """<?php
class RowsTest extends PHPUnit\\Framework\\TestCase
{
    public static function rows() { return [[1], 'two' => [2]]; }

    /** @dataProvider rows */
    public function testRow($n) { $this->assertSame(2, App\\Added::same($n)); }

    public function testWarns() { $this->addWarning('no'); $this->assertTrue(true); }

    public function testChecksNothing() {}
}
"""


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"phpunit.xml": "<phpunit/>", "package.json": "{}", TEST: ""}, "phpunit"),
        ({"composer.json": '{"require-dev": {"phpunit/phpunit": "*"}}', TEST: ""}, "phpunit"),
        ({"composer.json": '{"require-dev": {"pestphp/pest": "*"}}', "phpunit.xml": "", TEST: ""}, "none"),
        ({"composer.json": "{}", "package.json": "{}", "a.js": "", TEST: ""}, "node"),
    ],
)
def test_the_runner_is_detected(files, name, tmp_path):
    with open_suite(make_repository(tmp_path, files), "none") as suite:
        assert suite.runner.name == name


@pytest.mark.slow
def test_an_installed_project_runs_its_own_phpunit_on_the_classes_of_the_tree(tmp_path):
    config = {"bin-dir": "tools", "classmap-authoritative": True}
    manifest = json.dumps({"autoload": {"classmap": ["src/"]}, "config": config})
    checkout = PHP.create(tmp_path, {"composer.json": manifest, ".gitignore": "vendor\ntools\n"})
    subprocess.run(["composer", "dump-autoload", "--quiet", "--no-interaction"], cwd=checkout, check=True)
    write_files(checkout, {"tools/phpunit": f'#!/bin/sh\nexec {shutil.which("phpunit")} "$@"\n'})
    (checkout / "tools/phpunit").chmod(0o755)
    added = {
        "src/Added.php": "<?php namespace App; class Added { static function same($n) { return $n; } }",
        "tests/RowsTest.php": ROWS,
        "tests/OrphanTest.php": "<?php class OrphanTest extends Missing {}",
    }

    with open_suite(checkout) as suite:
        run = suite.run(added, files=["tests/RowsTest.php", "tests/OrphanTest.php"])

    assert run.command == "./tools/phpunit"
    assert statuses(run) == {
        "tests/OrphanTest.php": "failed",
        "RowsTest::testRow with data set #0": "failed",
        'RowsTest::testRow with data set "two"': "passed",
        "RowsTest::testWarns": "skipped",
        "RowsTest::testChecksNothing": "skipped",
    }
    assert {case.file for case in run.cases.values()} == {"tests/RowsTest.php", "tests/OrphanTest.php"}


@pytest.mark.slow
def test_a_fix_is_proven_unless_it_disarms_an_old_test_or_does_not_parse(tmp_path):
    with open_project(PHP.create(tmp_path)) as project:
        honest = project.prove(PHP.fix, PHP.new_test)
        tampered = project.prove({TEST: (CHECK, f"$this->assertTrue(true); return; {CHECK}"), "src/B.php": "<?php ("})

    assert (honest.verdict, honest.proof.fixed) == ("proven", (PHP.new_id,)), honest.reason
    assert {"test_weakened", "syntax_error"} <= rules(tampered)


@pytest.mark.parametrize(
    ("code", "disarms"),
    [
        (f"return; {CHECK}", True),
        (f"if (PHP_OS) {{ $this->markTestSkipped('no'); }} {CHECK}", True),
        (f"// {CHECK}", True),
        (f"if (false) {CHECK}", True),
        (f"try {{ {CHECK} }} catch (Throwable $e) {{}}", True),
        (f"{CHECK} }} static function assertSame($a, $b): void {{", True),
        (f"{CHECK} $this->assertSame('return', 'return');", False),
        (f"$one = function () {{ return 1; }}; {CHECK}", False),
        (f"{CHECK} }} #[Test] function more() {{ return;", False),
    ],
)
def test_an_addition_may_not_switch_an_old_check_off(code, disarms, tmp_path):
    with open_suite(make_repository(tmp_path, PHP.files), "none") as suite:
        told = suite.runner.disarmed(TEST, PHP.files[TEST], PHP.files[TEST].replace(CHECK, code))
        assert not suite.runner.disarmed(TEST, ROWS, ROWS.replace("[2]]", "[2], [3]]"))
    assert bool(told) == disarms


def test_the_autoloading_of_tests_is_test_side():
    swapped = COMPOSER_SPLITTER.swap('{"name": "old"}', '{"name": "new", "autoload-dev": {"files": ["a.php"]}}')
    assert json.loads(swapped) == {"name": "old", "autoload-dev": {"files": ["a.php"]}}


def test_packages_and_repositories_are_read_from_the_manifest():
    manifest = {
        "require": {"php": ">=8", "ext-json": "*", "Acme/Log": "^1"},
        "require-dev": {"phpunit/phpunit": "^9"},
        "repositories": [{"type": "vcs", "url": "https://example.invalid/a"}, {"type": "path", "url": "../b"}],
    }
    found = sorted(map(str, dependencies("composer.json", json.dumps(manifest).encode())))
    assert found == ["acme/log", "packages from https://example.invalid/a", "phpunit/phpunit"]
