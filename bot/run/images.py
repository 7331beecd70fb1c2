"""Adds the task's images to each request, and names those that went unseen.

They are never in the stored conversation. So checkpoints and transcripts stay small, and compaction cannot lose them.
"""

import logging
from collections.abc import Sequence

from bot.core.evidence import Finding
from bot.core.rendering import render
from bot.core.task import Image
from bot.core.text import one_line
from bot.llm.protocol import ImagesRefused, Item, Message, Model, Reply, Tool
from bot.run.checkpoint import Checkpoint

MAX_NAMED = 50
log = logging.getLogger(__name__)


def ask_with_images(
    model: Model, name: str, conversation: Sequence[Item], tools: Sequence[Tool], seconds: float, checkpoint: Checkpoint
) -> Reply:
    """If the model refuses images, ask again without. They count as the cause only if that request succeeds."""
    try:
        return model.reply(name, _showing(conversation, _as_seen_by(name, checkpoint)), tools, seconds)
    except ImagesRefused as refusal:
        log.warning("The model endpoint refused a request with images. Trying again without them.")
        problem = f"the model's endpoint refused images ({refusal}). Describe it in words, or choose a model that sees"
        reply = model.reply(name, _showing(conversation, _withheld(checkpoint.images, problem)), tools, seconds)
        checkpoint.blind_models[name] = problem
        return reply.model_copy(update={"usage": reply.usage + refusal.usage})


def withhold_images(name: str, checkpoint: Checkpoint) -> bool:
    """Make room in the context. Return whether there was an image to leave out."""
    if had_any := any(image.content for image in _as_seen_by(name, checkpoint)):
        checkpoint.blind_models[name] = "it does not fit the model's context"
    return had_any


def unseen_images(name: str, checkpoint: Checkpoint) -> list[Finding]:
    unseen = [image for image in _as_seen_by(name, checkpoint) if image.problem]
    said = [(image.name, f"This image went unseen: {image.problem}.") for image in unseen[:MAX_NAMED]]
    if more := len(unseen[MAX_NAMED:]):
        said.append(("", f"{more:,} more images went unseen."))
    return [Finding(rule="image_unseen", path=path, message=one_line(message, 500)) for path, message in said]


def _as_seen_by(name: str, checkpoint: Checkpoint) -> Sequence[Image]:
    problem = checkpoint.blind_models.get(name)
    return _withheld(checkpoint.images, problem) if problem else checkpoint.images


def _withheld(images: Sequence[Image], problem: str) -> list[Image]:
    return [Image(address=image.address, problem=image.problem or problem) for image in images]


def _showing(conversation: Sequence[Item], images: Sequence[Image]) -> Sequence[Item]:
    """Every conversation opens with the system prompt and a message that holds the task."""
    if not images:
        return conversation
    system, task, *rest = conversation
    note = render("prompts/images.md", unseen=[image for image in images if image.problem], limit=MAX_NAMED)
    shown = tuple(image for image in images if image.content)
    return [system, Message(text=f"{task.text}\n\n{note}", images=shown), *rest]
