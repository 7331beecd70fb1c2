model:
  name: small
  api: chat
  escalate: large
  effort: low
  temperature: 0.5
  price: {input: 1, cached: 0.1, output: 4}
  timeout: 60
setup: [make deps, make build]
test:
  command: make check JUNIT={report}
  report: build/*.xml
  directory: api
  paths: fixtures/**
  scope: affected
  timeout: 120
  strength_seconds: 5
lint: {command: make lint, fix: make format}
sandbox:
  kind: Docker
  image: example/image
  dockerfile: ci/Dockerfile
  env: [TZ, MODE=test]
  mounts: [/opt/data]
  ports: 5432
  memory-mb: 2048
  processes: 256
budget: {requests: 9, attempts: 3, candidates: 2, minutes: 7, cost_usd: 0.5}
guardrails:
  protected_paths: [migrations/, "*.pem"]
  allowed_dependencies: [attrs]
  max_files: 12
  max_patch_mb: 1
  max_file_mb: 2
  commands: {terraform apply: refused}
  calls: {os.system: high}
  bandit: {B602: low}
triggers: {label: bot, allowed_bots: ["renovate[bot]"], runs_per_issue: 4, runs_per_day: 8}
chores:
  - failing-tests
  - {kind: flaky-tests, runs: 5}
  - lint
  - {kind: dependencies, ignore: [attrs]}
  - backlog
  - refresh
  - {kind: prompt, name: docs, prompt: Fix broken links}
  - {kind: plan, plan: bump, variables: {version: "2"}}
maintenance: {open_pull_requests: 3, requests: 90, cost_usd: 5}
memory: {store: postgres, embeddings: tiny, threshold: 0.5, tokens: 400, share: true}
mcp:
  docs: {command: docs-server --quiet, tools: [lookup], timeout: 10}
