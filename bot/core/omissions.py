"""Warnings that a part of what the user gave did not reach the model. They open the result's `warnings`."""

from bot.core.evidence import Finding

TASK_SHORTENED = "task_shortened"
TEXT_UNREAD = "text_unread"


def shortened(message: str) -> Finding:
    return Finding(rule=TASK_SHORTENED, path="", message=message)


def unread(message: str) -> Finding:
    return Finding(rule=TEXT_UNREAD, path="", message=message)
