from tests.support.task_runner import runner, shared_context

__all__ = ["runner", "shared_context"]
