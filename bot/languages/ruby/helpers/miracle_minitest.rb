# Loads the test files and runs them. It wraps the tests themselves, since plugins often replace minitest's reporters.

require_relative "miracle_results"

ENV["PARALLEL_WORKERS"] = "1" # Or Rails runs the tests in other processes, whose results would be lost.
require "minitest"

module Miracle
  FILES = OPTIONS["files"].map { |file| File.expand_path(file) }
  FILE_OF_CLASS = {}

  # A spec's examples are numbered, so a new one would rename all those after it.
  def self.title(method)
    method.sub(/\Atest_\d{4}_/, "")
  end

  module Selecting
    def runnable_methods
      wanted = OPTIONS["tests"]
      super.select { |method| wanted.empty? || wanted.include?(Miracle.text("#{name}##{Miracle.title(method)}")) }
    end
  end

  module Recording
    def capture_exceptions(&step)
      super { Miracle.in_time(&step) }
    end

    def run
      super.tap do
        file, line = self.class.instance_method(name).source_location
        file = FILE_OF_CLASS.fetch(self.class, file) unless FILES.include?(file)
        failed = failures.reject { |failure| failure.is_a?(Minitest::Skip) }
        Miracle.add(
          [file.to_s, line.to_i, name],
          group: self.class.name,
          name: Miracle.title(name),
          file: file,
          status: failures.empty? ? "passed" : failed.empty? ? "skipped" : "failed",
          message: (failed.first || failures.first)&.message,
          selector: "#{self.class.name}##{Miracle.title(name)}"
        )
      end
    end
  end

  # A run that was cut short, as by `exit`, leaves no results.
  module Writing
    def run(*)
      super.tap { Miracle.write }
    end
  end
end

Miracle::FILES.each do |file|
  Miracle.loading(file) { require file }
  Minitest::Runnable.runnables.each { |group| Miracle::FILE_OF_CLASS[group] ||= file }
end

# Only now, since plugins wrap these methods with `alias`, which never returns if a module was prepended first.
Minitest::Test.singleton_class.prepend(Miracle::Selecting)
Minitest::Test.prepend(Miracle::Recording)
Minitest.singleton_class.prepend(Miracle::Writing)
Minitest.autorun
