# PostgreSQL with pgvector, for `memory: {store: postgres}`. Miracle makes its own tables.
#   POSTGRES_PASSWORD=… docker compose -f compose.yml up -d
#   export MIRACLE_MEMORY_URL=postgresql://miracle:…@localhost/miracle
name: miracle-memory

services:
  postgres:
    image: pgvector/pgvector:0.8.1-pg17
    restart: unless-stopped
    environment:
      POSTGRES_USER: miracle
      POSTGRES_DB: miracle
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD to a long random value}
    ports:
      - 127.0.0.1:5432:5432 # Set up TLS before you open it to other machines.
    volumes:
      - lessons:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --username, miracle]
      interval: 5s

volumes:
  lessons:
