import pytest

from bot.agent.work import Work
from bot.config.settings import ModelSettings
from bot.core.errors import MiracleError
from bot.core.secrets import Secrets
from bot.core.task import Image
from bot.llm.endpoint import Endpoint
from bot.llm.protocol import ContextOverflow, Message
from bot.run.checkpoint import Checkpoint, load, store
from bot.run.images import ask_with_images, unseen_images, withhold_images
from tests.support.model import Fault

OPENING = [Message(role="system", text="Be brief."), Message(text="Fix it.")]
SHOT = Image(address="https://github.invalid/a.png?jwt=signature", media_type="image/png", content=b"\x89PNG\xff")


@pytest.fixture
def checkpoint():
    return Checkpoint(task="", base="a", start="a", work=Work(tree="a", tests="a", last_step="a"), images=(SHOT,))


def ask(model, checkpoint, name="small", api="chat"):
    endpoint = Endpoint(ModelSettings(api=api, price={"input": 1, "output": 1}), "key", model.url, Secrets())
    return ask_with_images(endpoint, name, OPENING, [], 60, checkpoint)


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_an_image_is_sent_with_the_task_and_not_stored(model, checkpoint, api, tmp_path):
    ask(model, checkpoint, api=api)
    store(checkpoint, tmp_path / "saved.json", Secrets())

    assert (model.images(), len(model.requests), unseen_images("small", checkpoint)) == ([SHOT.content], 1, [])
    assert [(each.address, each.content) for each in load(Checkpoint, tmp_path / "saved.json").images] == [
        (SHOT.address, b"")
    ]


@pytest.mark.parametrize(
    "refusal",
    [
        Fault(400, "Invalid content type. image_url is only supported by certain models."),
        Fault(400, "messages[1].content must be a string"),
        Fault(404, "No endpoints found that support image input"),
        Fault(413, "Request Entity Too Large"),
        Fault(500, "image input is not supported"),
    ],
    ids=lambda refusal: refusal.message,
)
def test_a_model_that_refuses_images_goes_on_without_them(model, checkpoint, refusal):
    model.refusal_of_images = refusal

    assert ask(model, checkpoint).calls
    assert "You cannot see these images" in model.told()[1]
    assert [each.path for each in unseen_images("small", checkpoint)] == ["https://github.invalid/a.png"]
    assert unseen_images("large", checkpoint) == []


def test_an_error_that_persists_without_images_is_not_blamed_on_them(model, checkpoint):
    model.script(Fault(404, "No such model.", forever=True))

    with pytest.raises(MiracleError, match="has no model"):
        ask(model, checkpoint)
    assert unseen_images("small", checkpoint) == []


def test_images_give_way_to_a_full_context_only_when_asked(model, checkpoint):
    model.refusal_of_images = Fault(400, code="context_length_exceeded")

    with pytest.raises(ContextOverflow):
        ask(model, checkpoint)
    assert [withhold_images("small", checkpoint) for _ in range(2)] == [True, False]
    assert ask(model, checkpoint).calls
    assert "does not fit" in unseen_images("small", checkpoint)[0].message
