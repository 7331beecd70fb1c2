"""The stand-in's Messages API: its rules for a request, its prompt cache, and the shape of its answers."""

import json
import re
from itertools import accumulate

THINKING = [
    {"type": "thinking", "thinking": "Let me see. " * 5, "signature": "c2lnbmVk"},
    {"type": "redacted_thinking", "data": "opaque"},
]
LOOK_BACK = 20


def objection(request):
    """Return why the API would refuse this request, if it would."""
    turns = request["messages"]
    blocks = _blocks(request)
    rules = {
        "max_tokens: Field required": "max_tokens" in request,
        "roles must alternate": [turn["role"] for turn in turns]
        == ["user", "assistant"] * (len(turns) // 2) + ["user"],
        "text content blocks must be non-empty": all(each["text"].strip() for each in blocks if "text" in each),
        "at most 4 blocks may be marked": sum("cache_control" in each for each in blocks) <= 4,
        "input_schema: Field required": all("input_schema" in tool for tool in request.get("tools", [])),
        "thinking was changed": all(each in THINKING for each in blocks if "thinking" in each.get("type", "")),
    }
    for asked, answered in zip(turns[1::2], turns[2::2], strict=False):
        ids = [each["id"] for each in asked["content"] if each["type"] == "tool_use"]
        if [each.get("tool_use_id") for each in answered["content"][: len(ids)]] != ids:
            return "tool_use ids were found without tool_result blocks immediately after"
        if not all(re.fullmatch(r"[\w-]+", each) for each in ids):
            return "tool_use.id: String should match pattern"
    return next((rule for rule, holds in rules.items() if not holds), None)


def _blocks(request):
    in_turns = (block for turn in request["messages"] for block in turn["content"])
    return [*request.get("tools", []), *request.get("system", []), *in_turns]


class PromptCache:
    """Only a marked prefix is stored, and it is found only from a mark at most `LOOK_BACK` blocks further on."""

    def __init__(self):
        self._stored = set()

    def use(self, request):
        """Return the tokens sent, read and written."""
        blocks = _blocks(request)
        texts = [json.dumps({key: value for key, value in each.items() if key != "cache_control"}) for each in blocks]
        prefixes = list(accumulate(texts, lambda before, text: hash((before, text)), initial=0))
        tokens = list(accumulate((len(text) // 4 for text in texts), initial=0))
        marks = [end for end, block in enumerate(blocks, 1) if "cache_control" in block]
        near = (end for mark in marks for end in range(max(mark - LOOK_BACK + 1, 0), mark + 1))
        read = tokens[max((end for end in near if prefixes[end] in self._stored), default=0)]
        self._stored |= {prefixes[mark] for mark in marks}
        return tokens[-1], read, tokens[max(marks, default=0)] - read


def message(text, calls, cut_off, sent, read, written, output):
    content = [*THINKING, *([] if text is None else [{"type": "text", "text": text}])]
    for each in calls:
        arguments = {} if cut_off and each is calls[-1] else json.loads(each["arguments"])
        content.append({"type": "tool_use", "id": each["id"], "name": each["name"], "input": arguments})
    return {
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": "max_tokens" if cut_off else "tool_use" if calls else "end_turn",
        "usage": {
            "input_tokens": sent - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": output,
        },
    }
