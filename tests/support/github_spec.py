"""GitHub's published OpenAPI description, cut down to the calls that the stand-in answers.

`python -m tests.support.github_spec` takes it from npm and writes it to `.tools/`.
"""

import base64
import hashlib
import json
import re
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

PACKAGE = "@octokit/openapi@24.0.0"
SHA512 = "KIpEIm6oND1tyTT3m/xyJZVJuduifs9BKLevaIjm+MBheg4ossTzLrx2leNgJoXccoIx5SjGGH/Esu/yecjirg=="
FILE = Path(__file__).parents[2] / ".tools/github-openapi.json"
_KEPT_PATHS = re.compile(r"/repos/\{owner\}/\{repo\}/(issues|pulls|collaborators|actions|git|rules|rulesets)\b")


def violations(verb, path, query, request, status, reply):
    """How a call and its reply differ from the description. Without the description, nothing is checked."""
    if not FILE.exists():
        return []
    operation = _description()["paths"].get(path, {}).get(verb.lower())
    if operation is None:
        return [f"{verb} {path} is not described"]
    known = {_resolved(parameter)["name"] for parameter in operation["parameters"]}
    found = [f"unknown parameter {name}" for name in query if name not in known]
    if request is not None:
        found += _errors(operation["requestBody"], request)
    if str(status) in operation["responses"]:
        found += _errors(operation["responses"][str(status)], reply)
    elif status < 400:
        found.append(f"status {status} is not described")
    return [f"{verb} {path}: {problem}" for problem in found]


def _errors(part, value):
    if "content" not in _resolved(part):
        return []
    validator = _validator(json.dumps(_resolved(part)["content"]["application/json"]["schema"]))
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value)]


@cache
def _validator(schema):
    from jsonschema import Draft7Validator

    return Draft7Validator(_inlined(json.loads(schema)))


def _inlined(schema):
    """Replace each reference with what it names, since following them takes most of a validation's time."""
    if isinstance(schema, list):
        return [_inlined(item) for item in schema]
    return {key: _inlined(item) for key, item in _resolved(schema).items()} if isinstance(schema, dict) else schema


@cache
def _description():
    return json.loads(FILE.read_bytes())


def _resolved(part):
    return _lookup(_description(), part["$ref"]) if "$ref" in part else part


def _lookup(description, reference):
    _, _, kind, name = reference.split("/")
    return description["components"][kind][name]


def _as_json_schema(value):
    """OpenAPI 3.0 has `nullable` where JSON Schema has a type."""
    if isinstance(value, list):
        return [_as_json_schema(item) for item in value]
    if not isinstance(value, dict):
        return value
    schema = {key: _as_json_schema(item) for key, item in value.items() if key not in ("example", "examples")}
    return {"anyOf": [schema, {"type": "null"}]} if schema.get("nullable") is True else schema


def _trimmed(description):
    paths = _as_json_schema({path: item for path, item in description["paths"].items() if _KEPT_PATHS.match(path)})
    components, waiting = {}, [paths]
    while waiting:
        for kind, name in re.findall(r'"\$ref": "#/components/(\w+)/([^"]+)"', json.dumps(waiting.pop())):
            if name not in components.setdefault(kind, {}):
                components[kind][name] = _as_json_schema(description["components"][kind][name])
                waiting.append(components[kind][name])
    return {"paths": paths, "components": components}


def download():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "pack", "--silent", PACKAGE], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        [archive] = Path(folder).glob("*.tgz")
        if base64.b64encode(hashlib.sha512(archive.read_bytes()).digest()).decode() != SHA512:
            raise SystemExit(f"{PACKAGE} is not the file that was pinned.")
        with tarfile.open(archive) as package:
            description = json.load(package.extractfile("package/generated/api.github.com.json"))
    FILE.parent.mkdir(exist_ok=True)
    FILE.write_text(json.dumps(_trimmed(description)))


if __name__ == "__main__":
    download()
