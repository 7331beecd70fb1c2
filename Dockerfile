# Any Debian or Ubuntu image will do if it has Python 3.11 to 3.14, or its distribution offers one.
ARG BASE_IMAGE=python:3.13-slim
FROM ${BASE_IMAGE}

RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
        bubblewrap ca-certificates git $(python3 -c 'import ensurepip' 2>/dev/null || echo python3-venv) \
    && rm -rf /var/lib/apt/lists/*

# For a build behind a mirror. The hashes hold wherever the files come from.
ARG PIP_INDEX_URL
ARG PIP_FIND_LINKS
ARG PIP_NO_INDEX

# Miracle's environment is never on PATH, so the project keeps the image's own Python.
# EXTRAS may name `mcp` and `postgres`, with a space between.
ARG EXTRAS
COPY requirements*.txt /opt/miracle/
RUN python3 -m venv /opt/miracle \
    && /opt/miracle/bin/pip install --quiet --no-cache-dir --disable-pip-version-check \
        --require-hashes --no-deps --only-binary :all: --requirement /opt/miracle/requirements.txt \
        $(for extra in $EXTRAS; do echo "--requirement /opt/miracle/requirements-$extra.txt"; done)

# A copy needs no build tools, which would be downloaded unpinned.
COPY bot /opt/miracle/src/bot
COPY templates /opt/miracle/src/bot/templates
RUN echo /opt/miracle/src > "$(echo /opt/miracle/lib/python3*/site-packages)/miracle.pth" \
    && /opt/miracle/bin/python -m compileall -q /opt/miracle/src/bot -x /templates/ \
    && printf '%s\n' '#!/opt/miracle/bin/python -I' 'from bot.cli.main import main' 'raise SystemExit(main())' \
        > /usr/local/bin/miracle \
    && chmod 755 /usr/local/bin/miracle

WORKDIR /workspace
ENTRYPOINT ["miracle"]
CMD ["--help"]
