"""Lists the images that a text shows."""

from collections.abc import Iterable

from bot.core.task import Image
from bot.github.client.attachments import looks_attached
from bot.github.reading.reader import read


def images_in(markdown: str, problem: str = "") -> list[Image]:
    """A link to an attachment counts too. With a `problem`, the images are not to be downloaded."""
    reading = read(markdown)
    return [Image(address=each, problem=problem) for each in (*reading.images, *filter(looks_attached, reading.links))]


def distinct(images: Iterable[Image]) -> tuple[Image, ...]:
    """Keep each address once, and first those that may be downloaded."""
    kept: dict[str, Image] = {}
    for image in sorted(images, key=lambda each: bool(each.problem)):
        kept.setdefault(image.address, image)
    return tuple(kept.values())
