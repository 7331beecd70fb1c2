"""Vectors from the `/embeddings` path of the model's endpoint."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.core.errors import MiracleError
from bot.memory.vectors import pack

SECONDS = 5
MOST_CHARACTERS = 1000  # Small models read no more, and some servers refuse what they cannot read.


@dataclass(frozen=True)
class Embedder:
    model: str
    base_url: str
    api_key: str = field(default="", repr=False)

    def embed(self, texts: Sequence[str]) -> list[str]:
        """One try and a short wait: a run does well enough without."""
        from http.client import HTTPException
        from urllib.request import Request, urlopen

        body = {"model": self.model, "input": [text[:MOST_CHARACTERS] for text in texts], "encoding_format": "float"}
        headers = {"Content-Type": "application/json", "User-Agent": "miracle"}
        url = re.sub(r"(?<=://)[^/]*@", "", self.base_url.rstrip("/"), count=1)  # The error would quote a password.
        try:
            request = Request(f"{url}/embeddings", json.dumps(body).encode(), headers)
            request.add_unredirected_header("Authorization", f"Bearer {self.api_key or 'unused'}")
            with urlopen(request, timeout=SECONDS) as reply:
                rows = sorted(json.load(reply)["data"], key=lambda row: row.get("index", 0))
            return [pack(row["embedding"]) for row, _ in zip(rows, texts, strict=True)]
        except (OSError, HTTPException) as error:
            problem = str(error)
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
            problem = "its reply held no vectors"
        raise MiracleError(
            f"The endpoint gave no embeddings from `{self.model}` ({problem}). Check `memory.embeddings`."
        )
