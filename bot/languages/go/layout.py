"""Where Go projects keep their tests."""

from bot.languages.layout import Layout


class GoLayout(Layout):
    import_line = r'^[[:space:]]*([[:alnum:]_.]+ )?"[^" ]+"[[:space:]]*$'  # A line of an import block.
    setup_functions = "(?i:TestMain|init$)"
    reads_file = "ReadFile"
    assertion_words = "t|(fail|fatal|error)f?"

    folder_is_package = True
    tests_beside_source = True

    def is_placeholder(self, name: str, source: str) -> bool | None:
        return False if name.startswith("Example") else None  # Go checks what an example prints.
