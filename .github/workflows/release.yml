name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

concurrency:
  group: release-${{ github.ref }}

jobs:
  build:
    name: Build the wheel and the image
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - name: Check the version
        run: |
          if ! grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml; then
            echo "::error::pyproject.toml has another version than the tag $GITHUB_REF_NAME. Correct it, and tag again."
            exit 1
          fi
      - name: Build the wheel, and run the demo with it
        run: |
          python -m pip wheel --quiet --no-deps --wheel-dir dist .
          python -m venv "$RUNNER_TEMP/trial"
          "$RUNNER_TEMP/trial/bin/pip" install --quiet --require-hashes --no-deps --requirement requirements.txt
          "$RUNNER_TEMP/trial/bin/pip" install --quiet --no-index dist/*.whl
          cd "$RUNNER_TEMP" && trial/bin/miracle demo
      - name: Build the image, and run the demo in it
        run: |
          docker build --build-arg EXTRAS="mcp postgres" --tag "miracle:$GITHUB_REF_NAME" .
          docker run --rm "miracle:$GITHUB_REF_NAME" demo
          docker save --output dist/miracle-image.tar "miracle:$GITHUB_REF_NAME"
          gzip dist/miracle-image.tar
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: dist
          path: dist
          overwrite: true
          retention-days: 7

  # The only job that can write builds nothing and installs nothing.
  publish:
    name: Publish, and move the major tag
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write # Make the release and move the tag.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: dist
          path: dist
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
      - name: Move the major tag
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          .ci/move-major-tag "$GITHUB_REF_NAME"
