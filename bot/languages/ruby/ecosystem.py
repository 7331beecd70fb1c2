"""Projects that use Bundler."""

import re
from typing import ClassVar

from bot.languages.ecosystem import INDEX, Declared, Ecosystem, Folder, Installer, SetupAction

_GEM = re.compile(r"""(?m)^[^#\n]*?\b(?:gem|add_(?:\w+_)?dependency)[ (]+["']([\w.-]+)["'](.*)""")
_SOURCE = re.compile(r"""\b(?:git|github|source)(?::| *=>) *["'](.+?)["']""")
_REGISTRY = re.compile(r"""(?m)^\s*(?:source|git|github)[ (]+["'](?!https://rubygems\.org/?["'])(.+?)["']""")


def _gems(text: str) -> Declared:
    """Read the usual ways to write a dependency. A Gemfile is a program, so there may be others."""
    yield from (
        (name, "".join(_SOURCE.findall(options))) for name, options in _GEM.findall(re.sub(r",\s+", ", ", text))
    )
    yield from ((INDEX, address) for address in _REGISTRY.findall(text))


class BundlerInstaller(Installer):
    name = "bundler"
    files = ("Gemfile",)
    action = SetupAction("ruby/setup-ruby", "0dafeac902942906541bc140009cdbf32665b601", "v1.315.0", "setup-ruby")

    def commands(self, folder: Folder, test_command: str) -> list[str]:
        return ["bundle install"]

    def action_inputs(self, folder: Folder) -> dict[str, str]:
        return {"ruby-version": folder.read(".ruby-version").strip() or "ruby"}  # "ruby" is the newest release.


class RubyEcosystem(Ecosystem):
    name = "RubyGems"
    project_files = ("Gemfile",)
    locks = ("Gemfile.lock",)
    setup_files = ("Gemfile", "Gemfile.lock", "*.gemspec", "extconf.rb", "ext/*.c", "ext/*.h")
    starter_tools = ("minitest", "rake", "rspec")
    download_commands: ClassVar = {"gem": ("install", "update"), "bundle": ("install", "add", "update")}
    interpreter = "ruby"
    wrapper_commands = ("bundle exec",)
    dependency_readers: ClassVar = {r"Gemfile|[^/]*\.gemspec": _gems}
    build_readers: ClassVar = {r"[^/]*\.gemspec": re.compile(r".*(?:dependency|extensions).*").findall}
    checkers: ClassVar = {r"(bundle exec )?(rubocop|standardrb)( .*)?": "lint"}
    installers = (BundlerInstaller(),)
    unpinned_installers = ("gem", "bundle")
