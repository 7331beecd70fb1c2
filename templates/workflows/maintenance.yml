# Save as .github/workflows/maintenance.yml, and list the chores in .github/miracle.yml:
#   chores: [failing-tests, lint, dependencies, refresh, backlog]
name: Miracle maintenance

on:
  schedule:
    - cron: "23 4 * * *"
  workflow_dispatch:

permissions: {}

# One run at a time, so that the limits on pull requests and cost hold.
concurrency:
  group: miracle-maintenance
  cancel-in-progress: false

jobs:
  chores:
    name: Chores
    runs-on: ubuntu-latest
    timeout-minutes: 180
    permissions:
      actions: read # See whether another run is at work on a pull request.
      contents: write # Push the chores' branches.
      issues: read # List the backlog. Without `matrix`, make it `write`.
      pull-requests: write # Open and update their pull requests.
    outputs:
      matrix: ${{ steps.miracle.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      # Miracle installs the project itself. Steps for a toolchain's version or a system package go here.

      - uses: OWNER/miracle@v1 # zizmor: ignore[unpinned-uses]
        id: miracle
        with:
          api-key: ${{ secrets.OPENAI_API_KEY }}
          matrix: true

  backlog:
    name: Backlog
    needs: chores
    # Also when a chore failed. GitHub would fail on an empty matrix.
    if: ${{ !cancelled() && needs.chores.outputs.matrix != '' }}
    strategy:
      fail-fast: false
      max-parallel: 10
      matrix: ${{ fromJSON(needs.chores.outputs.matrix) }}
    # The group of the issue's ordinary runs, so that its branch has one writer at a time.
    concurrency:
      group: miracle-${{ matrix.issue }}
      cancel-in-progress: false
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      actions: read # See whether another run is at work on the issue.
      contents: write # Push the branch.
      issues: write # Comment.
      pull-requests: write # Open the pull request.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      # The same steps go here.

      - uses: OWNER/miracle@v1 # zizmor: ignore[unpinned-uses]
        with:
          api-key: ${{ secrets.OPENAI_API_KEY }}
          issue: ${{ matrix.issue }}
          share: ${{ toJSON(matrix) }}
