# Save as .github/workflows/miracle.yml, and add the secret OPENAI_API_KEY. For Claude, pass an Anthropic key instead.
# The job that runs the model and the tests cannot push. The job that can push runs neither.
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

# One queue for each issue or pull request holds all the jobs. An event that is not for Miracle gets a queue of its own.
# So do the green CI runs of each commit, which then displace no command.
concurrency:
  group: >-
    miracle-${{ (
      github.event_name == 'workflow_dispatch' ||
      ((github.event.workflow_run.conclusion == 'failure' || github.event.workflow_run.conclusion == 'timed_out') &&
        startsWith(github.event.workflow_run.head_branch, 'miracle/') &&
        github.event.workflow_run.head_repository.full_name == github.repository) ||
      (github.event.sender.type != 'Bot' &&
        (!github.event.pull_request || github.event.pull_request.head.repo.full_name == github.repository) && (
        github.event.label.name == 'miracle' ||
        (contains(github.event.comment.body || github.event.review.body, '/miracle') &&
          !startsWith(github.event.comment.body, '<!-- miracle:'))
      ))
    ) && (
      github.event.issue.number || github.event.pull_request.number || inputs.issue ||
      github.event.workflow_run.pull_requests[0].number || github.event.workflow_run.head_branch
    ) || (github.event.workflow_run.conclusion == 'success' && github.event.workflow_run.head_sha) ||
    format('other-{0}', github.run_id) }}
  cancel-in-progress: false

jobs:
  # `/miracle verify` in a pull request's conversation. This job has no key and cannot push, so it may run a fork's tests.
  verify:
    name: Verify
    if: >-
      github.event.issue.pull_request && github.event.sender.type != 'Bot' &&
      contains(github.event.comment.body, '/miracle') && contains(github.event.comment.body, 'verify') &&
      !startsWith(github.event.comment.body, '<!-- miracle:')
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read # Fetch the code.
      pull-requests: write # Comment.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          ref: ${{ github.event.repository.default_branch }} # For a review, GitHub would take the pull request's code.

      # Miracle installs the project itself. Steps for a toolchain's version or a system package go here.

      - uses: OWNER/miracle@v1 # zizmor: ignore[unpinned-uses]
        with:
          mode: verify

  work:
    name: Work
    needs: verify # Which most events skip. After it, this job takes any other command that is waiting.
    # No runner starts for any other event. Miracle itself checks that the sender has write access.
    if: >-
      !cancelled() && (
      github.event_name == 'workflow_dispatch' ||
      ((github.event.workflow_run.conclusion == 'failure' || github.event.workflow_run.conclusion == 'timed_out') &&
        startsWith(github.event.workflow_run.head_branch, 'miracle/') &&
        github.event.workflow_run.head_repository.full_name == github.repository) ||
      (github.event.sender.type != 'Bot' &&
        (!github.event.pull_request || github.event.pull_request.head.repo.full_name == github.repository) && (
        github.event.label.name == 'miracle' ||
        (contains(github.event.comment.body || github.event.review.body, '/miracle') &&
          !startsWith(github.event.comment.body, '<!-- miracle:'))
      )))
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      actions: read # Read CI's logs, and see whether another run is at work on the branch.
      contents: read # Fetch the code.
      issues: write # Comment.
      pull-requests: write # Comment.
    outputs:
      outcome: ${{ steps.miracle.outputs.outcome }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          ref: ${{ github.event.repository.default_branch }} # For a review, GitHub would take the pull request's code.

      # Miracle installs the project itself. Steps for a toolchain's version or a system package go here.

      - id: miracle
        uses: OWNER/miracle@v1 # zizmor: ignore[unpinned-uses]
        with:
          mode: work
          api-key: ${{ secrets.OPENAI_API_KEY }}

      - if: always() && steps.miracle.outputs.outcome != 'skipped'
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: miracle
          path: ${{ runner.temp }}/miracle
          include-hidden-files: true
          overwrite: true
          retention-days: 7

  publish:
    name: Publish
    needs: work
    # After a failure or a cancel too: it stores the checkpoint and corrects the status comment.
    # A green CI run needs only this job.
    if: >-
      always() && (
      (needs.work.result != 'skipped' && needs.work.outputs.outcome != 'skipped') ||
      (github.event.workflow_run.conclusion == 'success' &&
        startsWith(github.event.workflow_run.head_branch, 'miracle/') &&
        github.event.workflow_run.head_repository.full_name == github.repository))
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      actions: read # See whether CI ran the tests.
      contents: write # Push the branch.
      issues: write # Comment.
      pull-requests: write # Open the pull request, and reply in its threads.
    steps:
      - if: needs.work.result != 'skipped'
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        continue-on-error: true
        with:
          name: miracle
          path: ${{ runner.temp }}/miracle

      - uses: OWNER/miracle@v1 # zizmor: ignore[unpinned-uses]
        with:
          mode: publish
