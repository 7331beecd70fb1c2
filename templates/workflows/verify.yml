# Save as .github/workflows/verify.yml. It needs no key and no write access; the report is the job's summary.
name: Miracle verify

on: pull_request

permissions: {}

concurrency:
  group: miracle-verify-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  verify:
    name: Verify
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read # Fetch the code.
    steps:
      # Miracle fetches the pull request's code itself, and runs it only in the sandbox.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          ref: ${{ github.event.repository.default_branch }}

      # Miracle installs the project itself. Steps for a toolchain's version or a system package go here.

      - uses: OWNER/miracle@v1 # zizmor: ignore[unpinned-uses]
        with:
          mode: verify
