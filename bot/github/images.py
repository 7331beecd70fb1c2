"""Downloads the images that an issue and its maintainers' comments show."""

from bot.core.task import Task
from bot.github.actions import ActionsJob
from bot.github.client.api import Api
from bot.github.task import FixRequest


def with_images(task: Task, request: FixRequest, actions: ActionsJob, api: Api) -> Task:
    return task
