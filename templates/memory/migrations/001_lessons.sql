CREATE EXTENSION IF NOT EXISTS vector;

CREATE TABLE miracle_lessons (
    repository text NOT NULL,
    id text NOT NULL,
    number bigint GENERATED ALWAYS AS IDENTITY,
    lesson jsonb NOT NULL,
    shared boolean NOT NULL DEFAULT false,
    embedded_by text GENERATED ALWAYS AS (lesson ->> 'embedded_by') STORED,
    embedding halfvec,
    PRIMARY KEY (repository, id)
);
