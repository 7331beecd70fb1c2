name: Miracle
description: Turns an issue into a pull request, and proves the change with the project's own tests.
branding:
  icon: check-circle
  color: purple

inputs:
  api-key:
    description: The model's API key, whether from OpenAI, Anthropic or another provider. The modes `publish` and `verify` need none.
  model:
    description: The model's name. It overrides `model.name` in the settings.
  base-url:
    description: The address of the model's endpoint, if not OpenAI's or Anthropic's own.
  base:
    description: The branch to build on and to target. It overrides `pull_request.base` in the settings.
  github-token:
    description: The token for comments, pushes and pull requests.
    default: ${{ github.token }}
  mode:
    description: "`all`, `work` or `publish` (the two halves of `all`), or `verify`."
    default: all
  issue:
    description: The issue to work on, for an event that names none. Without it, `schedule` and `workflow_dispatch` run the chores.
  config:
    description: The path of the settings on the default branch, if not `.github/miracle.yml`.
  matrix:
    description: With `true`, the `backlog` chore hands its issues to the `matrix` output, and does not work on them itself.
  share:
    description: In a job of that matrix, `toJSON(matrix)`. It holds the job to its share of the total budget.

outputs:
  outcome:
    description: How the run ended, such as `patched`, `gave_up` or `skipped`.
    value: ${{ steps.miracle.outputs.outcome }}
  verdict:
    description: "`proven`, `unproven`, `needs_review`, `inconclusive` or `failed`. Empty if there was no patch to judge."
    value: ${{ steps.miracle.outputs.verdict }}
  pull-request:
    description: The pull request's URL, if there is one.
    value: ${{ steps.miracle.outputs.pull-request }}
  result:
    description: The path of `result.json`. The patch, report, transcript and log lie beside it.
    value: ${{ steps.miracle.outputs.result }}
  matrix:
    description: The waiting issues as a job matrix, if the `matrix` input asks for it. Empty when none is waiting.
    value: ${{ steps.miracle.outputs.matrix }}

runs:
  using: composite
  steps:
    # Into an environment that is never on PATH, so the project keeps its own Python and packages.
    - name: Install Miracle
      id: install
      shell: bash
      run: |
        cd "$RUNNER_TEMP"
        home=$(mktemp -d "$RUNNER_TEMP/miracle-python.XXXXXX")
        supported='import sys, ensurepip; sys.exit(sys.abiflags or sys.implementation.cache_tag not in [f"cpython-3{n}" for n in range(11, 15)])'
        for python in python3 /usr/bin/python3 python3.{14,13,12,11} "$RUNNER_TOOL_CACHE"/Python/3.1[1-4].*/*/bin/python3 ''; do
          if [ -z "$python" ]; then
            echo "::error title=Miracle::Miracle needs Python 3.11 to 3.14 with venv. Add an actions/setup-python step with 'update-environment: false' before it."
            exit 2
          fi
          "$python" -I -c "$supported" 2>/dev/null && break
        done
        "$python" -I -m venv "$home"
        env -u PIP_USER -u PIP_TARGET -u PIP_PREFIX -u PIP_CONSTRAINT "$home/bin/python" -I -m pip install \
          --quiet --disable-pip-version-check --no-compile --no-deps --only-binary :all: \
          --require-hashes --requirement "$GITHUB_ACTION_PATH/requirements.txt"
        # A copy needs no build tools, which would be downloaded unpinned.
        packages=$("$home/bin/python" -I -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
        cp -R "$GITHUB_ACTION_PATH/bot" "$packages/bot"
        cp -R "$GITHUB_ACTION_PATH/templates" "$packages/bot/templates"
        echo "python=$home/bin/python" >> "$GITHUB_OUTPUT"

    # Only a guess at the settings, which Miracle itself reads from the default branch later. In doubt it installs.
    - name: Install the extras that are configured
      if: inputs.mode != 'verify'
      shell: bash
      env:
        MIRACLE_PYTHON: ${{ steps.install.outputs.python }}
        MIRACLE_MODE: ${{ inputs.mode }}
        MIRACLE_CONFIG: ${{ inputs.config }}
        MIRACLE_BRANCH: ${{ github.event.repository.default_branch }}
      run: |
        cd "$RUNNER_TEMP"
        install() {
          env -u PIP_USER -u PIP_TARGET -u PIP_PREFIX -u PIP_CONSTRAINT "$MIRACLE_PYTHON" -I -m pip install \
            --quiet --disable-pip-version-check --no-compile --no-deps --only-binary :all: \
            --require-hashes --requirement "$GITHUB_ACTION_PATH/requirements-$1.txt" ||
            echo "::warning title=Miracle::The extra '$1' could not be installed. pip says why above."
        }
        checkout() { git -C "$GITHUB_WORKSPACE" "$@" 2>/dev/null; }
        names_mcp() {
          commit=$(checkout rev-parse --verify "origin/$MIRACLE_BRANCH" || checkout rev-parse --verify HEAD) || return 0
          grep -iE '^[^#]*\bmcp\b' >/dev/null < <(checkout cat-file blob "$commit:./${MIRACLE_CONFIG:-.github/miracle.yml}")
        }
        if [ -n "$MIRACLE_MEMORY_URL" ]; then install postgres; fi
        if [ "$MIRACLE_MODE" != publish ] && names_mcp; then install mcp; fi

    # This step never fails: the settings may choose Docker, and Miracle probes its sandbox and names the remedy.
    - name: Set up bubblewrap
      if: inputs.mode != 'publish' && runner.os == 'Linux'
      shell: bash
      run: |
        set +e
        as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi; }
        install() { as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends bubblewrap >/dev/null; }
        if ! command -v bwrap >/dev/null && command -v apt-get >/dev/null; then
          install || { as_root apt-get update -qq && install; }
        fi
        # Ubuntu's AppArmor keeps user namespaces from it. A hosted runner is thrown away; yours is not ours to change.
        if [ "$RUNNER_ENVIRONMENT" = github-hosted ] && ! bwrap --unshare-all --ro-bind / / true 2>/dev/null; then
          as_root sysctl -qw kernel.apparmor_restrict_unprivileged_userns=0
        fi
        exit 0

    # `exec`, since the runner sends its cancel signal to this process alone.
    # `-I`, so that no module of the project's is imported in place of Miracle's.
    - name: Run Miracle
      id: miracle
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
        OPENAI_API_KEY: ${{ inputs.api-key || env.OPENAI_API_KEY }}
        OPENAI_BASE_URL: ${{ inputs.base-url || env.OPENAI_BASE_URL }}
        MIRACLE_MODEL: ${{ inputs.model || env.MIRACLE_MODEL }}
        MIRACLE_PYTHON: ${{ steps.install.outputs.python }}
        MIRACLE_MODE: ${{ inputs.mode }}
        MIRACLE_ISSUE: ${{ inputs.issue }}
        MIRACLE_CONFIG: ${{ inputs.config }}
        MIRACLE_BASE: ${{ inputs.base }}
        MIRACLE_MATRIX: ${{ inputs.matrix }}
        MIRACLE_SHARE: ${{ inputs.share }}
      run: |
        exec "$MIRACLE_PYTHON" -I -c 'import sys; from bot.cli.main import main; sys.exit(main())' event \
          --mode="${MIRACLE_MODE:-all}" ${MIRACLE_ISSUE:+--issue="${MIRACLE_ISSUE#\#}"} ${MIRACLE_CONFIG:+--config="$MIRACLE_CONFIG"} \
          ${MIRACLE_BASE:+--base="$MIRACLE_BASE"}
