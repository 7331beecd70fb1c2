"""Gives a task the images that its issue and its maintainers' comments show."""

from dataclasses import replace

from bot.core.task import Task
from bot.github.actions import ActionsJob
from bot.github.client.attachments import Attachments
from bot.github.task import FixRequest


def with_images(task: Task, request: FixRequest, actions: ActionsJob) -> Task:
    attachments = Attachments(actions.server_url, actions.api_url, actions.repository, actions.token)
    return replace(task, images=attachments.download(request.images))
