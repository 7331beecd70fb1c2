"""Where Java and Kotlin projects keep their tests."""

from bot.languages.layout import Layout


class JvmLayout(Layout):
    test_names = r"[a-z]Tests?\.\w+$"

    config_files = r"junit-platform\.properties"
    test_folders = r"(^|/)src/(test|\w+Test|testFixtures)/"

    chance = r"(nanoTime|currentTimeMillis)\(\)"
    reads_file = "readString"

    folder_is_package = True
