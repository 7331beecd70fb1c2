# Save as .github/workflows/miracle.yml, and add the secret OPENAI_API_KEY. For Claude, pass an Anthropic key instead.
# For a public repository, take miracle-two-jobs.yml instead.
name: Miracle

on: # zizmor: ignore[dangerous-triggers]
  issues:
    types: [labeled]
  # Safe here: only the default branch is checked out, and all other code runs in a sandbox.
  issue_comment:
    types: [created]
  pull_request_review:
    types: [submitted]
  pull_request_review_comment:
    types: [created]
  # Give the `name:` of each of your CI workflows. On its own branches, Miracle repairs a red run,
  # and a green one finishes a proof that ran out of time.
  workflow_run:
    workflows: [CI]
    types: [completed]
    branches: ["miracle/**"]
  workflow_dispatch:
    inputs:
      issue:
        description: The number of the issue or pull request to fix
        required: true

permissions: {}

jobs:
  miracle:
    name: Miracle
    # No runner starts for any other event. Miracle itself checks that the sender has write access.
    if: >-
      github.event_name == 'workflow_dispatch' ||
      ((github.event.workflow_run.conclusion == 'failure' || github.event.workflow_run.conclusion == 'timed_out' ||
        github.event.workflow_run.conclusion == 'success') &&
        startsWith(github.event.workflow_run.head_branch, 'miracle/') &&
        github.event.workflow_run.head_repository.full_name == github.repository) ||
      (github.event.sender.type != 'Bot' &&
        (!github.event.pull_request || github.event.pull_request.head.repo.full_name == github.repository) && (
        github.event.label.name == 'miracle' ||
        (contains(github.event.comment.body || github.event.review.body, '/miracle') &&
          !startsWith(github.event.comment.body, '<!-- miracle:'))
      ))
    # On the job, so that an event which fails the `if` never enters the queue.
    # A green CI run gets a queue of its own, so that it displaces no command.
    concurrency:
      group: >-
        miracle-${{
        (github.event.workflow_run.conclusion == 'success' && github.event.workflow_run.head_sha) ||
        github.event.issue.number || github.event.pull_request.number || inputs.issue ||
        github.event.workflow_run.pull_requests[0].number || github.event.workflow_run.head_branch }}
      cancel-in-progress: false
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      actions: read # Read CI's logs, and see whether another run is at work on the branch.
      contents: write # Push the branch.
      issues: write # Comment.
      pull-requests: write # Open the pull request, and reply in its threads.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          ref: ${{ github.event.repository.default_branch }} # For a review, GitHub would take the pull request's code.

      # Miracle installs the project itself. Steps for a toolchain's version or a system package go here.

      - uses: OWNER/miracle@v1 # zizmor: ignore[unpinned-uses]
        with:
          api-key: ${{ secrets.OPENAI_API_KEY }}
