import ssl
from functools import cache

import pytest

_context = cache(ssl.create_default_context)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses between tries, which are noted and not sat through."""
    noted = []
    monkeypatch.setattr("bot.llm.endpoint.sleep", noted.append)
    # Loading the certificates for each client would take most of these tests' time.
    monkeypatch.setattr("httpx2._transports.default.create_ssl_context", lambda **options: _context())
    return noted
