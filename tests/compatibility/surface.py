"""The names that users' programs depend on, each kind as a flat list. A later release may only add to them."""

import json
import re

import yaml


def command_line(show_help):
    """Each command, with its flags and their choices. `show_help` gives the help of `miracle ARGUMENTS`."""
    for command in re.findall(r"(?m)^    (\w+)  ", show_help()):
        yield command
        for flag, choices in re.findall(r"(?m)^  (--[\w-]+|(?=\{)) ?(?:\{(.*?)\})?", show_help(command)):
            yield from (" ".join(filter(None, [command, flag, choice])) for choice in ["", *choices.split(",")])


def action(checkout):
    described = yaml.safe_load((checkout / "action.yml").read_text())
    yield from (f"input {name} = {each.get('default', '')}" for name, each in described["inputs"].items())
    yield from (f"output {name}" for name in described["outputs"])


def tools(model_request):
    """Each of the model's tools, with its arguments."""
    for tool in model_request["tools"]:
        yield tool["function"]["name"]
        yield from (f"{tool['function']['name']}.{name}" for name in tool["function"]["parameters"]["properties"])


def fields(value, path=""):
    """The path and type of each value in a JSON document."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from fields(inner, f"{path}.{key}")
    elif isinstance(value, list):
        yield f"{path}: list"
        for inner in value:
            yield from fields(inner, f"{path}[]")
    else:
        kind = {type(None): "null", bool: "boolean", str: "text"}.get(type(value), "number")
        yield f"{path}: {kind}"


def surface(checkout, show_help, model_request, out):
    """`model_request` and `out` are those of one whole `miracle fix`."""
    names = {
        "commands": command_line(show_help),
        "action": action(checkout),
        "tools": tools(model_request),
        "outputs": (path.name for path in out.iterdir()),
        "result.json": fields(json.loads((out / "result.json").read_text())),
    }
    return {kind: sorted(set(found)) for kind, found in names.items()}
