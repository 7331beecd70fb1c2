CREATE EXTENSION IF NOT EXISTS vector WITH SCHEMA public;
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
INSERT INTO public.miracle_lessons OVERRIDING SYSTEM VALUE VALUES ('acme/calc', '65566c80c7', 1, '{"id": "65566c80c7", "cue": "add subtracts\nwrong\nFAILED test_add", "kind": "files", "pull": 2, "text": "\"Make add() add\" was solved in calc.sh. add subtracts.", "files": ["calc.sh"], "state": "kept", "terms": "add calc mak sh solv subtract testadd wrong", "format": 1, "source": "issue 1", "learned": "2026-12-25T16:50:53Z", "pull_read": "", "signatures": "1390536eb23b351e d99993678ebaffb4", "embedded_by": "", "files_are_new": false}', false, DEFAULT, NULL);
INSERT INTO public.miracle_lessons OVERRIDING SYSTEM VALUE VALUES ('acme/calc', '69df9f4043', 2, '{"id": "69df9f4043", "cue": "wrong\nFAILED test_double", "kind": "failure", "pull": 2, "text": "A fix failed with \"wrong\". Cause: double was changed. Cure: Leave double alone.", "files": ["calc.sh"], "state": "kept", "terms": "alon caus cur doubl leav testdoubl wrong", "format": 1, "source": "issue 1", "learned": "2026-12-25T16:50:53Z", "pull_read": "", "signatures": "ee6aa894a173b778", "embedded_by": "tiny", "files_are_new": false}', false, DEFAULT, '[16,-79,48,127]');
INSERT INTO public.miracle_lessons OVERRIDING SYSTEM VALUE VALUES ('acme/calc', 'd137604947', 3, '{"id": "d137604947", "cue": "FAILED test_coin", "kind": "flaky", "pull": 4, "text": "The test test_coin was flaky: it both passed and failed on the same code.", "files": [], "state": "closed", "terms": "both cod coin flak pass testcoin", "format": 1, "source": "issue 3", "learned": "2026-12-25T16:50:53Z", "pull_read": "", "signatures": "84ded21f52c0a9bf", "embedded_by": "", "files_are_new": false}', false, DEFAULT, NULL);
INSERT INTO public.miracle_lessons OVERRIDING SYSTEM VALUE VALUES ('acme/calc', '6b6d7b86ce', 4, '{"id": "6b6d7b86ce", "cue": "Quote variables.", "kind": "review", "pull": 6, "text": "On sums.sh: Quote variables.", "files": ["sums.sh"], "state": "open", "terms": "quot sh sum variabl", "format": 1, "source": "maria on pull request 6", "learned": "2026-12-25T16:50:53Z", "pull_read": "2026-12-25T16:00:00Z", "signatures": "7fab09ba5cf09672", "embedded_by": "", "files_are_new": true}', false, DEFAULT, NULL);
INSERT INTO public.miracle_lessons OVERRIDING SYSTEM VALUE VALUES ('acme/calc', '59864bfc21', 5, '{"id": "59864bfc21", "cue": "", "kind": "review", "pull": null, "text": "", "files": [], "state": "forgotten", "terms": "", "format": 1, "source": "", "learned": "", "pull_read": "", "signatures": "", "embedded_by": "", "files_are_new": false}', false, DEFAULT, NULL);
INSERT INTO public.miracle_migrations VALUES (1);
INSERT INTO public.miracle_migrations VALUES (2);
SELECT pg_catalog.setval('public.miracle_lessons_number_seq', 5, true);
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
