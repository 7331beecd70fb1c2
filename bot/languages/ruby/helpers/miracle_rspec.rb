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
        name: untitled?(example) ? numbered(example) : example.full_description,
        file: data[:rerun_file_path],
        status: STATUSES.fetch(result.status),
        message: result.exception&.message || result.pending_message,
        selector: untitled?(example) ? "" : example.full_description
      )
    end

    # RSpec names such an example after its matcher, but only if it gets that far. So that name is no use as an id.
    def untitled?(example)
      example.metadata[:description_args].compact.empty?
    end

    def numbered(example)
      group = example.example_group
      number = group.examples.select { |other| untitled?(other) }.index(example) + 1
      "#{group.metadata[:full_description]} (untitled example #{number})"
    end
  end
end

RSpec.configure do |config|
  config.define_singleton_method(:load) { |file| Miracle.loading(file) { Kernel.load(file) } }
  config.around { |example| Miracle.in_time { example.run } }
end
