"""What the registry of languages says of a path."""

import pytest

from bot.languages import GENERIC, LANGUAGES, has_test_name, is_test_path, language_of


def test_a_suffix_belongs_to_one_language():
    for language in LANGUAGES:
        assert all(language_of(f"a.b/c{suffix}") is language for suffix in language.suffixes)
    assert language_of("a.py/README") is language_of("Makefile") is GENERIC


@pytest.mark.parametrize(
    "path", ["pkg/test_a.py", "app/tests.py", "a_test.go", "src/a.spec.ts", "src/UserTest.java", "UserTests.cs"]
)
def test_a_name_can_mark_a_test(path):
    assert has_test_name(path) and is_test_path(path)


@pytest.mark.parametrize(
    "path", ["e2e/login.ts", "pkg/tests/data.json", "pkg/conftest.py", "packages/a/test/b.js", "a/src/test/B.kt"]
)
def test_a_helper_or_a_file_in_a_test_folder_belongs_to_the_tests(path):
    assert is_test_path(path) and not has_test_name(path)


@pytest.mark.parametrize("path", ["pkg/testing/util.py", "pkg/test/client.py", "latest/a.py", "Contest.java"])
def test_source_that_only_sounds_like_a_test_is_not_one(path):
    assert not is_test_path(path)
