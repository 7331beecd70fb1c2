# Save as .github/workflows/miracle.yml, and add the secret OPENAI_API_KEY.
# For a public repository, take miracle-two-jobs.yml instead.
name: Miracle

on:
  issues:
    types: [labeled]
  # Safe here: only the default branch is checked out, and all other code runs in a sandbox.
  issue_comment: # zizmor: ignore[dangerous-triggers]
    types: [created]
  workflow_dispatch:
    inputs:
      issue:
        description: The number of the issue to fix
        required: true

permissions: {}

jobs:
  miracle:
    name: Miracle
    # No runner starts for any other event. Miracle itself checks that the sender has write access.
    if: >-
      github.event_name == 'workflow_dispatch' ||
      (github.event.sender.type != 'Bot' && (
        github.event.label.name == 'miracle' ||
        (contains(github.event.comment.body, '/miracle') && !startsWith(github.event.comment.body, '<!-- miracle:'))
      ))
    # On the job, so that an event which fails the `if` never enters the queue.
    concurrency:
      group: miracle-${{ github.event.issue.number || inputs.issue }}
      cancel-in-progress: false
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write # Push the branch.
      issues: write # Comment.
      pull-requests: write # Open the pull request.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      # Set the project up here, as your CI does: actions/setup-python, `pip install -e .`, `npm ci` and so on.

      - uses: OWNER/miracle@v1 # zizmor: ignore[unpinned-uses]
        with:
          api-key: ${{ secrets.OPENAI_API_KEY }}
