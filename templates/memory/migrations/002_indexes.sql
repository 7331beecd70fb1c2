CREATE INDEX miracle_lessons_shared ON miracle_lessons (repository) WHERE shared;

-- An index holds vectors of one size. These are the sizes of the usual models; any other is searched in full.
DO $$
DECLARE
    size integer;
BEGIN
    FOREACH size IN ARRAY ARRAY[384, 768, 1024, 1536, 3072] LOOP
        EXECUTE format(
            'CREATE INDEX miracle_lessons_nearest_%1$s ON miracle_lessons '
            'USING hnsw ((embedding::halfvec(%1$s)) halfvec_cosine_ops) WHERE vector_dims(embedding) = %1$s',
            size
        );
    END LOOP;
END $$;
