from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.core import globs

PIECES = ["a", "b", "/", "*", "**", "**/", "?", "!", "#", " ", "\\", "[ab]", "[!a]", "[^a]", "[b-a]", "{a,b}"]
patterns = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)
paths = st.lists(st.sampled_from(["a", "b", "ab", "!a", "#", "a ", "^", "a\nb"]), min_size=1, max_size=3).map("/".join)


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("*.test.*", "src/a.test.js", "a.test.d/b.js"),
        ("/setup.py", "setup.py", "a/setup.py"),
        ("src/*.js", "src/a.js", "src/a/b.js"),
        ("**/src/*.js", "a/src/b.js", "asrc/b.js"),
        ("tests/", "a/tests/b/c", "a/tests"),
        ("tests/**", "tests/b/c", "a/tests/b"),
        (".git", "line\nbreak/.git", ".GIT"),
        ("!a", "!a", "a"),
        ("#a", "#a", "a"),
        ("[!a]", "b", "a"),
        ("a[!a]c", "abc", "a/c"),
        ("[^a]", "a", "b"),
        ("[z-ab]", "b", "a"),
    ],
)
def test_a_pattern_matches_whole_paths_of_files(pattern, inside, outside):
    assert globs.matches(inside, ["", pattern]) and not globs.matches(outside, ["", pattern])


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("test_*.py", "a/test_b.py", "test_a/b.py"),
        ("requirements/*.txt", "a/requirements/b/c.txt", "myrequirements/a.txt"),
    ],
)
def test_an_ending_is_a_name_or_the_last_part_of_a_path(pattern, inside, outside):
    assert globs.matches_ending(inside, [pattern]) and not globs.matches_ending(outside, [pattern])


@given(patterns, st.lists(paths, min_size=20))
def test_wildcards_that_cross_folders_match_as_fnmatch_does(pattern, paths):
    assert [globs.matches_across_folders(p, [pattern]) for p in paths] == [fnmatchcase(p, pattern) for p in paths]


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("./checks/", "checks/a/b.py", "src/checks/b.py"),
        ("check.py", "check.py", "src/check.py"),
        ("*.golden", "a/b.golden", "a/b.GOLDEN"),
        ("data/*.json", "data/a/b.json", "src/data/b.json"),
        ("**/data", "a/data/b", "mydata/a"),
        ("{{name}}", "{{name}}/a", "name/a"),
    ],
)
def test_test_paths_start_at_the_root_and_reach_into_folders(pattern, inside, outside):
    assert globs.in_test_paths(inside, [pattern]) and not globs.in_test_paths(outside, [pattern, "", ".", "/src"])


@pytest.mark.parametrize(
    ("pattern", "report", "other"),
    [
        ("*.xml", "a.xml", "module/pom.xml"),
        ("out", "out/a/b.xml", "out/a.txt"),
        ("out/*", "out/a.txt", "out/a/b.txt"),
        ("out/**.xml", "out/a/b.xml", "src/out/b.xml"),
        ("**/TEST-*.xml", "TEST-a.xml", "TEST-a/b.xml"),
        ("{unit,it/{a,b}}.xml", "it/b.xml", "it.xml"),
        ("[!a].xml", "a.xml", "b.xml"),
    ],
)
def test_a_report_pattern_matches_no_file_but_the_reports(pattern, report, other):
    patterns = globs.report_patterns(pattern)
    assert globs.matches(report, patterns) and not globs.matches(other, patterns)
