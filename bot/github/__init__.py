"""From an event to a task, and from a result to a pull request."""
