"""Runs `miracle fix` on a set of cases, against the endpoint that OPENAI_BASE_URL and OPENAI_API_KEY name.

    python benchmarks/resolve.py CASES --out DIR [-- flags for miracle fix, in which {id} is the case's id]

CASES is one of:

- a folder with a folder for each case: `issue.md`, a checkout `repo/` with its environment, and a program `grade`,
  which gets the patch's path and exits 0 if that resolves the issue;
- a folder with a program `case.py` that builds its cases: `list`, `checkout ID DIR`, `issue ID`, `grade ID PATCH`;
- a JSON or JSON Lines file of SWE-bench tasks. Give `predictions.jsonl` to SWE-bench's harness, and then run this
  again with `--graded` and the harness's report.

A case that has its result in DIR is not run again.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

MIRACLE = Path(sys.executable).with_name("miracle")
Row = dict[str, Any]


@dataclass(frozen=True)
class Case:
    id: str
    issue: str
    check_out: Callable[[Path], Path]  # Is given a free path, and returns where the checkout is.
    grade: Callable[[Path], bool | None]


def output_of(*command: object, cwd: Path | None = None) -> str:
    return subprocess.run(list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def succeeds(*command: object) -> bool:
    return subprocess.run(list(map(str, command)), stdout=sys.stderr).returncode == 0


def folder_cases(folder: Path) -> Iterator[Case]:
    for issue in sorted(folder.glob("*/issue.md")):
        home = issue.parent
        yield Case(home.name, issue.read_text(), lambda _, home=home: home / "repo", partial(succeeds, home / "grade"))


def built_cases(program: Path) -> Iterator[Case]:
    def check_out(name: str, target: Path) -> Path:
        output_of(sys.executable, program, "checkout", name, target)
        return target

    for name in (line.split()[0] for line in output_of(sys.executable, program, "list").splitlines() if line.strip()):
        grade = partial(succeeds, sys.executable, program, "grade", name)
        yield Case(name, output_of(sys.executable, program, "issue", name), partial(check_out, name), grade)


def swe_bench_cases(options: argparse.Namespace) -> Iterator[Case]:
    def check_out(task: Row, target: Path) -> Path:
        # One commit only: the later history holds the answer.
        output_of("git", "init", "--quiet", target)
        source = options.clone_from.format(repo=task["repo"])
        output_of("git", "fetch", "--quiet", "--depth=1", "--", source, task["base_commit"], cwd=target)
        output_of("git", "checkout", "--quiet", "FETCH_HEAD", cwd=target)
        return target

    text = options.cases.read_text(encoding="utf-8-sig").strip()
    tasks = json.loads(text) if text.startswith("[") else [json.loads(row) for row in text.split("\n") if row.strip()]
    resolved = set(json.loads(options.graded.read_bytes())["resolved_ids"]) if options.graded else None
    for task in tasks:
        name = task["instance_id"]
        verdict = None if resolved is None else name in resolved
        yield Case(name, task["problem_statement"], partial(check_out, task), lambda _, verdict=verdict: verdict)


def read_cases(options: argparse.Namespace) -> list[Case]:
    if options.cases.is_file():
        return list(swe_bench_cases(options))
    program = options.cases / "case.py"
    return list(built_cases(program) if program.exists() else folder_cases(options.cases))


def attempt(case: Case, out: Path, flags: list[str]) -> Row:
    folder = out / Path(case.id).name
    if not (folder / "result.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "issue.md").write_text(case.issue)
        shutil.rmtree(folder / "checkout", ignore_errors=True)
        places = ["--repo", case.check_out(folder / "checkout"), "--issue-file", folder / "issue.md", "--out", folder]
        succeeds(MIRACLE, "fix", *places, *(flag.replace("{id}", case.id) for flag in flags))
        shutil.rmtree(folder / "checkout", ignore_errors=True)
    result = json.loads((folder / "result.json").read_bytes())
    return {
        "id": case.id,
        **{name: result[name] for name in ("outcome", "verdict", "model")},
        "resolved": case.grade(folder / "patch.diff"),
        **result["usage"],
        "patch": (folder / "patch.diff").read_bytes().decode(errors="replace"),
    }


def summary(rows: list[Row]) -> Row:
    graded = all(row["resolved"] is not None for row in rows)
    costs = [row["cost_usd"] for row in rows]
    medians = ("requests", "input_tokens", "cached_tokens", "output_tokens")
    return {
        "cases": len(rows),
        "proven": sum(row["verdict"] == "proven" for row in rows),
        "resolved": sum(row["resolved"] for row in rows) if graded else None,
        "false_proven": [r["id"] for r in rows if r["verdict"] == "proven" and not r["resolved"]] if graded else None,
        **{f"median_{name}": statistics.median(row[name] for row in rows) for name in medians},
        "total_cost_usd": None if None in costs else round(sum(costs), 4),
    }


def report(rows: list[Row], out: Path) -> None:
    predictions = (
        {"instance_id": row["id"], "model_name_or_path": f"miracle-{row['model']}", "model_patch": row.pop("patch")}
        for row in rows
    )
    (out / "predictions.jsonl").write_text("".join(json.dumps(prediction) + "\n" for prediction in predictions))
    (out / "summary.json").write_text(json.dumps({**summary(rows), "rows": rows}, indent=2) + "\n")
    columns = ("id", "outcome", "verdict", "resolved", "requests", "input_tokens", "output_tokens")
    for cells in (columns, ["---"] * len(columns), *([row[name] for name in columns] for row in rows)):
        print("|", " | ".join(map(str, cells)), "|")
    print("", *(f"{name}: {'unknown' if value is None else value}" for name, value in summary(rows).items()), sep="\n")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, metavar="CASES")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--clone-from", default="https://github.com/{repo}.git", metavar="URL", help="for SWE-bench")
    parser.add_argument("--graded", type=Path, metavar="F", help="the report of SWE-bench's harness")
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split])
    options.cases, out = options.cases.resolve(), options.out.resolve()
    try:
        cases = read_cases(options)
    except (OSError, ValueError, LookupError, TypeError, subprocess.CalledProcessError) as error:
        parser.error(f"the cases cannot be read ({error!r}). See --help for their formats.")
    if not cases:
        parser.error(f"{options.cases} holds no case. See --help for their formats.")
    try:
        report([attempt(case, out, arguments[split + 1 :]) for case in cases], out)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"A case could not be run: {error}\nThe finished ones are kept, so mend it and run this again.")


if __name__ == "__main__":
    main(sys.argv[1:])
