import pytest

from bot.conventions.changelog import changelog_advice
from bot.conventions.guide import CHARACTERS, guide_advice


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"pyproject.toml": "[tool.towncrier]\npackage = 'calc'"}, ["calc/newsfragments/7.TYPE.rst", "bugfix"]),
        (
            {
                "towncrier.toml": "[tool.towncrier]\ndirectory = 'n/'\ntype = [{directory = 'mend'}]",
                "n/3.mend.md": "Old",
            },
            ["n/7.TYPE.md", "one of mend.", "Old"],
        ),
        ({"setup.cfg": "[scriv]\nformat = md"}, ["changelog.d/issue-7.md", "Fixed"]),
        ({"releasenotes/notes/a-1.yaml": "fixes: [Old]"}, ["releasenotes/notes/SLUG-", "Old"]),
        (
            {".changeset/config.json": "{}", "package.json": '{"name": "calc"}'},
            [".changeset/issue-7.md", '"calc": patch'],
        ),
        ({".changie.yaml": "kinds: [{label: Mended}]"}, [".changes/unreleased/", "Mended"]),
        ({"changes/3.fix.md": "Old", "changes/README.md": "Be brief."}, ["changes/", "starts with 7", "Be brief."]),
        ({"CHANGELOG.md": "# Log\n\n## [Unreleased]\n- Old (#3)"}, ["CHANGELOG.md", "(7)", "line 3", "Old (#3)"]),
        ({"CHANGES.md": "## 2.1\n\n_(unreleased)_\n"}, ["unreleased section of CHANGES.md"]),
        ({"CHANGES.rst": "`Unreleased <https://example.invalid/2.1...HEAD>`__\n----"}, ["unreleased section"]),
        ({"CHANGES.rst": "Release 2.1 (in development)\n===="}, ["unreleased section of CHANGES.rst"]),
        ({"CHANGELOG.md": "## 1.0", "CONTRIBUTING.md": "Update the changelog."}, ["Start an unreleased section"]),
    ],
)
def test_the_model_is_told_where_a_change_is_recorded(files_of, files, words):
    advice = changelog_advice(files_of(files), 7)

    assert [each for each in words if each not in advice] == []


@pytest.mark.parametrize(
    "files",
    [
        {"CHANGELOG.md": "## 1.0\n- Mend pending jobs"},
        {"CHANGELOG.md": "## 1.0", "CONTRIBUTING.md": "Do not update the changelog."},
        {"CHANGELOG.md": "## 1.0", "CONTRIBUTING.md": "## Releasing\n\nUpdate the changelog."},
        {"docs/changes/1.2.0.md": "Old", "news/views.py": "", "tests/changes/1.md": ""},
    ],
)
def test_no_entry_is_asked_for_where_none_is_wanted(files_of, files):
    assert changelog_advice(files_of(files), 7) == ""


def test_a_stub_leads_to_the_real_guide(files_of):
    files = {".github/contributing.md": "See [this](../dev/hacking.rst).", "dev/hacking.rst": "Use tabs."}

    assert guide_advice(files_of(files))[1].endswith("Use tabs.")


def test_a_long_guide_keeps_its_rules_and_says_what_it_left_out(files_of):
    setup = "".join(f"Clone the fork and install part {number}.\n\n" for number in range(300))
    guide = f"# Setting up\n{setup}# Money\nAmounts are in cents:\n\n    price = 100\n"

    _, text = guide_advice(files_of({"CONTRIBUTING.txt": guide}))

    assert "Amounts are in cents:\n    price = 100" in text
    assert text.endswith("(Left out, wholly or in part: Setting up)")
    assert len(text) < CHARACTERS


def test_a_list_of_the_trackers_labels_is_left_out_of_a_guide(files_of):
    labels = "".join(f"* type: kind-{number}\n" for number in range(150))

    _, text = guide_advice(files_of({"CONTRIBUTING.md": f"# Issue labels\n{labels}# Style\nUse tabs."}))

    assert text == "# Style\nUse tabs.\n(Left out, wholly or in part: Issue labels)"
