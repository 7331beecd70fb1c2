# Collects the results of RSpec or minitest, and writes them beside this file.

require "json"
require "timeout"

module Miracle
  OPTIONS = JSON.parse(File.read(File.join(__dir__, "options.json"), encoding: "UTF-8"))
  TESTS = []
  UNLOADED = {}

  # Not a StandardError, so that a plain `rescue` in the code under test does not catch it.
  class Hang < Exception; end

  # Notes a file that cannot be loaded, so that the other files still run.
  def self.loading(file)
    yield
  rescue Exception => error
    UNLOADED[file] = text("#{error.class}: #{error.message}\n#{Array(error.backtrace).first}")
    warn UNLOADED[file]
  end

  def self.in_time(&test)
    Timeout.timeout(OPTIONS["seconds"], Hang, "The test took more than #{OPTIONS["seconds"]} s.", &test)
  end

  def self.text(value)
    value.to_s.dup.force_encoding("UTF-8").scrub
  end

  # Tests often run in a random order. `place` sorts them, so that two with one name are always numbered alike.
  def self.add(place, **fields)
    TESTS << [place, fields.transform_values { |value| text(value) }]
  end

  def self.write
    results = { unloaded: UNLOADED, tests: TESTS.sort_by(&:first).map(&:last) }
    File.binwrite(File.join(__dir__, "results.json"), JSON.generate(results))
  end
end
