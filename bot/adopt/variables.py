"""Which of a CI job's variables and services may be carried over, and in what form."""

import re
from collections.abc import Mapping

from bot.adopt.ci import Entry, JobContainer
from bot.adopt.expressions import Partial, Unknown, interpolate
from bot.core.toolchains import CI_ONLY_VARIABLES

# In a job's `env:` these would steer Miracle itself, or stand in for its key.
MIRACLES_OWN = re.compile(r"(OPENAI|ANTHROPIC)_\w+|MIRACLE_\w+|(GITHUB|GH)_TOKEN|INPUT_\w+|ACTIONS_\w+", re.IGNORECASE)
STAND_IN = "testing"
_CREDENTIAL = re.compile(
    r"\b(gh[pousr]_|github_pat_|glpat-|npm_(?!config)|pypi-Ag|sk-|[sr]k_live_|xox[a-z]-|AKIA|AIza)[\w-]{16,}"
    r"|PRIVATE KEY|://[^\s/@]+@(?!127\.0\.0\.1|0\.0\.0\.0)[\w-]+\.\w|hooks\.slack\.com"
)
_SECRET_NAME = re.compile(r"TOKEN|API_?KEY|ACCESS_KEY|PRIVATE_KEY|SECRET$", re.IGNORECASE)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.-]{20,}")
USUAL_PORTS = {"postg": 5432, "mysql": 3306, "maria": 3306, "redis": 6379, "valkey": 6379, "mongo": 27017}
USUAL_PORTS |= {"memcached": 11211, "rabbitmq": 5672, "elasticsearch": 9200, "mssql": 1433}


def resolved(template: str, context: Partial, name: str = "") -> str:
    """Raises `Unknown`, also for a secret that someone wrote into the workflow itself."""
    value = interpolate(template, context)
    if _CREDENTIAL.search(value) or (_SECRET_NAME.search(name) and _RANDOM.fullmatch(value)):
        raise Unknown("it holds what looks like a secret")
    return value


def resolved_or(fallback: str, template: str, context: Partial) -> str:
    try:
        return resolved(template, context)
    except Unknown:
        return fallback


def resolved_table(table: Mapping[str, str], context: Partial) -> dict[str, str | Unknown]:
    values: dict[str, str | Unknown] = {}
    for name, template in table.items():
        try:
            values[name] = resolved(template, context, name)
        except Unknown as unknown:
            values[name] = unknown
    return values


def matters_to_tests(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)) and not re.fullmatch(CI_ONLY_VARIABLES, name)


def stand_in_secrets(services: Mapping[str, JobContainer]) -> Partial:
    """A database that lives for one job takes any login, as long as the tests use the same."""
    logins = (value for each in services.values() for name, value in each.env.items() if _is_login(name))
    return Partial({name: STAND_IN for value in logins for name in re.findall(r"secrets\.(\w+)", value)})


def _is_login(name: str) -> bool:
    return bool(re.match(r"(POSTGRES|PG|MYSQL|MARIADB|MONGO|REDIS|RABBITMQ)\w*(PASS|USER|DB|DATABASE)", name))


def published_ports(service: JobContainer, context: Partial) -> dict[str, str]:
    """The machine's port for each of the service's. The sandbox needs fixed ones, where CI may let Docker choose."""
    usual = [str(port) for name, port in USUAL_PORTS.items() if name in interpolate(service.image, context)]
    pairs = (re.findall(r"\d+", interpolate(entry, context))[-2:] for entry in service.ports or usual[:1])
    return {pair[-1]: pair[0] if int(pair[0]) else pair[-1] for pair in pairs if pair}


def service_entry(service: JobContainer, context: Partial) -> Entry:
    if service.credentials:
        raise Unknown("it needs a secret")
    entry = {
        "image": resolved(service.image, context),
        "env": {name: resolved(value, context, name) for name, value in service.env.items()},
        "ports": [f"{outer}:{inner}" for inner, outer in published_ports(service, context).items()],
        "volumes": [resolved(volume, context) for volume in service.volumes],
        "options": " ".join(resolved(service.options, context).split()),
    }
    return {key: value for key, value in entry.items() if value}


def on_localhost(name: str, value: str, services: Mapping[str, Entry]) -> str:
    """A container job reaches its services by their names. Miracle's job runs on the machine itself."""
    for service in services:
        value = re.sub(rf"(?:(?<=@)|(?<=//)){re.escape(service)}(?=:\d|/|$)", "localhost", value)
        if re.search(r"HOST|SERVER|ADDR", name, re.IGNORECASE):
            value = re.sub(rf"^{re.escape(service)}(?=:\d|$)", "localhost", value)
    return value
