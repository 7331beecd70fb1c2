"""Projects that use Bundler."""

import re
from typing import ClassVar

from bot.languages.ecosystem import INDEX, Declared, Ecosystem
from bot.languages.installer import Installer, InstallMethod, SetupAction
from bot.suites.project import Project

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
    toolchain, programs = "Ruby", ("ruby",)
    action = SetupAction("ruby/setup-ruby", "0dafeac902942906541bc140009cdbf32665b601", "v1.315.0", "ruby-version")
    missing_dependency = r"cannot load such file|GemNotFound"
    wrong_toolchain = r"Your Ruby version is|requires [rR]uby version|depends on Ruby"
    test_commands = r"\b(rspec|rake|rails test)\b"

    def methods(self, project: Project) -> list[InstallMethod]:
        obtain = 'command -v bundle >/dev/null || gem install --user-install --bindir "$HOME/.local/bin" bundler'
        return [InstallMethod("bundle config set --local path vendor/bundle && bundle install", preamble=obtain)]

    def probe(self, project: Project) -> str:
        return "bundle check"

    def action_inputs(self, project: Project) -> dict[str, str]:
        return {"ruby-version": project.read(".ruby-version").strip() or "ruby"}  # "ruby" is the newest release.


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
