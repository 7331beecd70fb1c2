SELECT pg_catalog.set_config('search_path', '', false);
CREATE EXTENSION IF NOT EXISTS vector WITH SCHEMA public;
COMMENT ON EXTENSION vector IS 'vector data type and ivfflat and hnsw access methods';
CREATE TABLE public.miracle_lessons (
    repository text NOT NULL,
    id text NOT NULL,
    number bigint NOT NULL,
    lesson jsonb NOT NULL,
    shared boolean DEFAULT false NOT NULL,
    embedded_by text GENERATED ALWAYS AS ((lesson ->> 'embedded_by'::text)) STORED,
    embedding public.halfvec
);
ALTER TABLE public.miracle_lessons ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.miracle_lessons_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.miracle_migrations (
    version integer NOT NULL
);
INSERT INTO public.miracle_lessons OVERRIDING SYSTEM VALUE VALUES ('acme/calc', 'e841a3ce70', 1, '{"id": "e841a3ce70", "cue": "add() subtracts\nwrong\nFAILED test_add", "kind": "files", "pull": null, "text": "\"Make add() add\" was solved in calc.sh. add subtracts.", "files": ["calc.sh"], "state": "kept", "terms": "add calc mak sh solv subtract testadd wrong", "format": 1, "source": "the task \"add() subtracts\"", "learned": "2026-12-29T03:31:41Z", "pull_read": "", "signatures": "9fd9f170160f142e d99993678ebaffb4", "embedded_by": "", "files_are_new": false}', false, DEFAULT, NULL);
INSERT INTO public.miracle_lessons OVERRIDING SYSTEM VALUE VALUES ('acme/calc', '9e8e9f19b2', 2, '{"id": "9e8e9f19b2", "cue": "wrong\nFAILED test_double", "kind": "failure", "pull": null, "text": "A fix failed with \"wrong\". Cause: Wrong operator. Cure: Check operators.", "files": ["calc.sh"], "state": "kept", "terms": "caus check cur doubl oper testdoubl wrong", "format": 1, "source": "the task \"add() subtracts\"", "learned": "2026-12-29T03:31:41Z", "pull_read": "", "signatures": "ee6aa894a173b778", "embedded_by": "", "files_are_new": false}', false, DEFAULT, NULL);
INSERT INTO public.miracle_migrations VALUES (1);
INSERT INTO public.miracle_migrations VALUES (2);
SELECT pg_catalog.setval('public.miracle_lessons_number_seq', 2, true);
ALTER TABLE ONLY public.miracle_lessons
    ADD CONSTRAINT miracle_lessons_pkey PRIMARY KEY (repository, id);
ALTER TABLE ONLY public.miracle_migrations
    ADD CONSTRAINT miracle_migrations_pkey PRIMARY KEY (version);
CREATE INDEX miracle_lessons_nearest_1024 ON public.miracle_lessons USING hnsw (((embedding)::public.halfvec(1024)) public.halfvec_cosine_ops) WHERE (public.vector_dims(embedding) = 1024);
CREATE INDEX miracle_lessons_nearest_1536 ON public.miracle_lessons USING hnsw (((embedding)::public.halfvec(1536)) public.halfvec_cosine_ops) WHERE (public.vector_dims(embedding) = 1536);
CREATE INDEX miracle_lessons_nearest_3072 ON public.miracle_lessons USING hnsw (((embedding)::public.halfvec(3072)) public.halfvec_cosine_ops) WHERE (public.vector_dims(embedding) = 3072);
CREATE INDEX miracle_lessons_nearest_384 ON public.miracle_lessons USING hnsw (((embedding)::public.halfvec(384)) public.halfvec_cosine_ops) WHERE (public.vector_dims(embedding) = 384);
CREATE INDEX miracle_lessons_nearest_768 ON public.miracle_lessons USING hnsw (((embedding)::public.halfvec(768)) public.halfvec_cosine_ops) WHERE (public.vector_dims(embedding) = 768);
CREATE INDEX miracle_lessons_shared ON public.miracle_lessons USING btree (repository) WHERE shared;
