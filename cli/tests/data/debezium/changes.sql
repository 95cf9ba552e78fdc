INSERT INTO large VALUES (
    1, 1, repeat('x', 3000),
    'a text that is long enough to be moved', '{"colour": "red", "sizes": [1, 2, 3]}',
    'bytes that are long enough to be moved', 'colour=>red, material=>oak, finish=>oiled',
    '<page>long enough to be moved</page>', 1234567890123456789012345678901234567890123456789012345678.5,
    repeat('10', 120)::varbit,
    '[1,0.5,0,0,0,0,0,0]', '[1,2,3,4,5,6,7,8,1,2,3,4,5,6,7,8]', '{1:1,3:2,5:3}/8',
    '{1.5,2}', '{2.5,3}', '{1.25,300}', '{1.25,3}',
    '{1,2,3}', '{1,2}', '{3,4}', '{t,f,t,f,t}', '{x,y}', '{no,se}',
    '{00000000-0000-0000-0000-000000000001}', '{2026-01-31,2026-02-01}', '{2026-01-31 09:30Z}',
    '{2026-01-31 09:30}', '{"{\"a\": 1}"}', '{abc,def}', '{calm,cross}', '{10.0.0.1}'
);
INSERT INTO large_full SELECT * FROM large;
UPDATE large SET n = 2;
UPDATE large_full SET n = 2;
UPDATE large SET id = 2;
UPDATE large_full SET id = 2;
UPDATE large SET body = NULL, tags = NULL;
UPDATE large_full SET body = NULL, tags = NULL, emb = NULL, reals = NULL;

INSERT INTO kinds VALUES (
    1, -12.5, 0.001, '{1.25,NULL,300}', '{1.25,3}', 12.34, 0.1, '2026-01-31', '{2026-01-31}',
    '2026-01-31 09:30:00.000001', '2026-01-31 09:30', '2026-01-31 09:30+01', '09:30', '1 day 2 hours',
    '{"color": "red", "price": 1.10}', E'[1,\n 2]', '{"{\"a\": 1}"}', 'color=>red', 'abc', true,
    '[1,0.5]', '{1:1,3:2}/4', '(1,2)', NULL
);
INSERT INTO kinds (id, day, local, local_ms, moment) VALUES
    (2, 'infinity', 'infinity', 'infinity', 'infinity'),
    (3, '-infinity', '-infinity', '-infinity', '-infinity'),
    (4, '9999-12-31', '9999-12-31 23:59:59', '9999-12-31 23:59:59', '9999-12-31 23:59:59Z'),
    (5, '0001-01-01', '0001-01-01', '0001-01-01', '0001-01-01 00:00Z');
INSERT INTO kinds (id, price, rate, ratio, doc) VALUES (6, 'NaN', 'Infinity', 'NaN', '"text"');

INSERT INTO orders VALUES (1, 'new');
UPDATE orders SET state = 'paid';
UPDATE orders SET state = 'shipped';
UPDATE orders SET state = 'refunded';
DELETE FROM orders;

INSERT INTO accounts VALUES (1, 100), (2, 0);
BEGIN;
UPDATE accounts SET balance = balance - 30 WHERE id = 1;
INSERT INTO orders VALUES (2, 'new');
SAVEPOINT s;
UPDATE accounts SET balance = balance + 30 WHERE id = 2;
UPDATE accounts SET balance = balance - 5 WHERE id = 1;
RELEASE s;
UPDATE accounts SET balance = balance + 5 WHERE id = 2;
COMMIT;
BEGIN;
TRUNCATE accounts;
INSERT INTO accounts VALUES (3, 100);
COMMIT;

INSERT INTO stock (id, sku, code, day, lot, price, ok, at, tags, doc)
    SELECT n, 100 * (n - 1), 'c' || n, '2026-01-31', ('00000000-0000-0000-0000-00000000000' || n)::uuid,
        n, true, '2026-01-31 09:30Z', '{x}', '{"a": 1}'
    FROM generate_series(1, 3) n;
INSERT INTO stock_full SELECT * FROM stock;
DELETE FROM stock WHERE id = 2;
DELETE FROM stock_full WHERE id = 2;
UPDATE stock SET sku = 201 WHERE id = 3;
UPDATE stock_full SET sku = 201 WHERE id = 3;
DELETE FROM stock_full WHERE id = 1;

INSERT INTO paths VALUES ('a/b', 'c', 1), ('a', 'b/c', 2), ('', 'd', 3);
UPDATE paths SET ts_ms = 4 WHERE folder = 'a';
DELETE FROM paths WHERE folder IN ('a/b', '');

INSERT INTO a.t VALUES (1);
INSERT INTO b.t VALUES (2);
TRUNCATE b.t;
SELECT pg_logical_emit_message(true, 'greeting', 'hello');
INSERT INTO z.finish VALUES (1);
