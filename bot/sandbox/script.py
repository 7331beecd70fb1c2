"""The lines of shell that run before each command, inside the sandbox."""

import shlex
from collections.abc import Iterable
from pathlib import Path

OWN_FOLDER = Path("/run/miracle")  # In the sandbox. Apart from the host's home, so that nothing is mounted within it.
ENVIRONMENT_FOLDERS = (".venv", "venv", "env", ".env")

# A virtual environment counts only if its interpreter is there: the host's is not, in a container.
_SCRIPT = """\
exec 2>&1
{preparation}
exec </dev/null
PATH="$HOME/.local/bin:$PATH"
for venv in {environments}; do
  if {{ [ -f "$venv/pyvenv.cfg" ] || [ -d "$venv/conda-meta" ]; }} && [ -x "$venv/bin/python" ]; then
    export VIRTUAL_ENV="$venv" PATH="$venv/bin:$PATH"
    break
  fi
done
cd {directory} || exit 126
if command -v bash >/dev/null; then exec bash -c "$1"; fi
exec /bin/sh -c "$1"
"""


def launcher(command: str, tree: Path, directory: str, preparation: Iterable[str] = ()) -> list[str]:
    start = tree / directory
    environments = [str(folder / name) for folder in dict.fromkeys((start, tree)) for name in ENVIRONMENT_FOLDERS]
    script = _SCRIPT.format(
        preparation="\n".join(preparation), environments=shlex.join(environments), directory=shlex.quote(str(start))
    )
    return ["/bin/sh", "-c", script, "sh", command]
