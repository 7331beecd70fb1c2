"""Turns the stand-in's answers into the events that each of the three APIs streams."""

import json


def events(body, size=40):
    """Texts come in pieces of `size` characters."""
    shape = _chat if "choices" in body else _responses if "output" in body else _messages
    return list(shape(body, lambda text: [text[start : start + size] for start in range(0, len(text), size)]))


def encoded(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": None}


def _chat(body, pieces):
    [choice] = body["choices"]
    yield chunk(role="assistant", content="")
    for key in ("reasoning_content", "content"):
        yield from (chunk(**{key: piece}) for piece in pieces(choice["message"][key] or ""))
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        yield chunk(tool_calls=[call | {"index": index, "function": call["function"] | {"arguments": ""}}])
        for piece in pieces(call["function"]["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk(choice["finish_reason"])
    yield {"choices": [], "usage": body["usage"]}
    yield "[DONE]"


def _responses(body, pieces):
    yield {"type": "response.created", "response": body | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(body["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": {"type": item["type"]}}
        for piece in pieces(item.get("arguments", "")):
            yield {"type": "response.function_call_arguments.delta", "output_index": index, "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{body['status']}", "response": body}


def _messages(body, pieces):
    opening = body | {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    yield {"type": "ping"}
    for index, block in enumerate(body["content"]):
        streamed = [key for key in ("text", "thinking", "signature") if key in block]
        deltas = [{"type": f"{key}_delta", key: piece} for key in streamed for piece in pieces(block[key])]
        start = block | dict.fromkeys(streamed, "")
        if "input" in block:
            start["input"] = {}
            deltas = [{"type": "input_json_delta", "partial_json": each} for each in pieces(json.dumps(block["input"]))]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {"input_tokens": None, "output_tokens": body["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}
