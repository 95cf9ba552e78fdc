CREATE EXTENSION vector;
CREATE EXTENSION hstore;
CREATE TYPE mood AS ENUM ('calm', 'cross');

-- A long `padding`, which is not captured, makes PostgreSQL move every other long value out of the row.
CREATE TABLE large (
    id int PRIMARY KEY, n int, padding text,
    body text, doc jsonb, blob bytea, pairs hstore, page xml, huge numeric, bits varbit,
    emb vector(8), half halfvec(16), sparse sparsevec(8),
    reals real[], doubles float8[], amounts numeric[], prices numeric(6, 2)[],
    shorts smallint[], ints int[], longs bigint[], flags bool[], tags text[], codes char(2)[],
    uuids uuid[], days date[], moments timestamptz[], locals timestamp[], docs jsonb[],
    blobs bytea[], moods mood[], hosts inet[]
) WITH (toast_tuple_target = 128);
CREATE TABLE large_full (LIKE large INCLUDING ALL) WITH (toast_tuple_target = 128);
ALTER TABLE large_full REPLICA IDENTITY FULL;
DO $$ DECLARE c record; BEGIN
    FOR c IN SELECT attrelid::regclass AS t, attname FROM pg_attribute
        WHERE attrelid::regclass::text IN ('large', 'large_full') AND attlen = -1
    LOOP EXECUTE format('ALTER TABLE %s ALTER %I SET STORAGE EXTERNAL', c.t, c.attname); END LOOP;
END $$;

CREATE TABLE kinds (
    id int PRIMARY KEY, price numeric(8, 2), rate numeric, amounts numeric[], prices numeric(6, 2)[],
    cash money, ratio float8, day date, days date[], local timestamp, local_ms timestamp(3),
    moment timestamptz, clock time, span interval, doc jsonb, raw json, docs jsonb[], pairs hstore,
    blob bytea, ok bool, emb vector(2), sparse sparsevec(4), spot point, note text DEFAULT 'none'
);
CREATE TABLE orders (id int PRIMARY KEY, state text);
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
CREATE TABLE stock (
    id int PRIMARY KEY, sku int NOT NULL UNIQUE, code text NOT NULL UNIQUE, day date NOT NULL,
    lot uuid NOT NULL, bin int NOT NULL DEFAULT 7, shelf text NOT NULL DEFAULT 'top', price numeric(6, 2) NOT NULL,
    ok bool NOT NULL, at timestamptz NOT NULL, serial serial, note text, tags text[] NOT NULL, doc jsonb NOT NULL,
    colour text DEFAULT 'red'
);
CREATE TABLE stock_full (LIKE stock INCLUDING ALL);
ALTER TABLE stock_full REPLICA IDENTITY FULL;
CREATE TABLE paths (folder text, name text, ts_ms bigint, PRIMARY KEY (folder, name));
CREATE SCHEMA a;
CREATE SCHEMA b;
CREATE TABLE a.t (id int PRIMARY KEY);
CREATE TABLE b.t (id int PRIMARY KEY);
CREATE SCHEMA z;
CREATE TABLE z.finish (id int PRIMARY KEY);
CREATE PUBLICATION everything FOR ALL TABLES;
