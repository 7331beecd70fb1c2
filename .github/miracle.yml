test:
  # The slow tests start sandboxes and containers of their own.
  command: .venv/bin/pytest -n auto -m "not slow" --junitxml={report}
lint:
  command: .venv/bin/ruff check .
  fix: .venv/bin/ruff check --fix .
guardrails:
  protected_paths: [/action.yml, /.ci, /Dockerfile, /Makefile, /requirements*.txt]
