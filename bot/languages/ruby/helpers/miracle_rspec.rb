# An RSpec formatter. Unlike RSpec's own, it lets a run go on after a file that cannot be loaded or a test that hangs.

require_relative "miracle_results"

module Miracle
  class Formatter
    RSpec::Core::Formatters.register self, :start, :stop
    STATUSES = { passed: "passed", pending: "skipped", failed: "failed" }.freeze

    def initialize(_output); end

    def start(notification)
      @expected = notification.count
    end

    # A run that was cut short, as by `exit`, leaves no results.
    def stop(notification)
      examples = notification.examples.select { |example| example.execution_result.status }
      return unless examples.size == @expected

      examples.each { |example| add(example) }
      Miracle.write
    end

    private

    def add(example)
      data, result = example.metadata, example.execution_result
      Miracle.add(
        [data[:rerun_file_path], data[:scoped_id].split(":").map(&:to_i)],
        group: "",
        name: example.full_description.strip,
        file: data[:rerun_file_path],
        status: STATUSES.fetch(result.status),
        message: result.exception&.message || result.pending_message,
        # An example with no title gets one only by running, so it cannot be selected by it.
        selector: data[:description_args].compact.empty? ? "" : example.full_description
      )
    end
  end
end

RSpec.configure do |config|
  config.define_singleton_method(:load) { |file| Miracle.loading(file) { Kernel.load(file) } }
  config.around { |example| Miracle.in_time { example.run } }
end
