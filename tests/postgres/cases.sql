-- One query on each line. Each must get from Orrery what it gets from PostgreSQL, be that rows or an error.

-- Literals, names and precedence
SELECT 1, 2147483648, -2147483648, 9223372036854775808, 1.0, 1e3, .5, 1.e-2, 'a', NULL, true, E'a\n\x41', $$a'b$$
SELECT 1+-2, 2*-3, -2^2, 2^3^2, 1<-1, 5--3
SELECT 7/2, -7/2, 7 % -3, 7.0/2, 1/3.0, 1e10/3, 0.00001/7, 10/4::float, 1::real/3, 2::real*1.1, 1 + 2 * 3 - 4 % 3
SELECT 1 IS DISTINCT FROM 2 AND false, NOT 1 = 2, NOT true IS NULL, 1 = 1 IS TRUE, 'a' || 1 + 2, 1 | 2 & 4, 1 << 2 + 1, 5 # 1 | 8
SELECT 1 BETWEEN 0 AND 2 AND false, 'a' || 'b' LIKE 'ab', - 1::text::int, (~ 5) + 1, 3 NOT IN (1, NULL), NULL IN (1), 1 NOTNULL
SELECT 1 AS "Mixed Case", 2 AS Folded, 3 three, (SELECT 4 AS four), CAST(5 AS bigint), '6'::int::text, date '2020-01-02', CASE WHEN true THEN 1 END
SELECT coalesce(NULL, 1, 2.5), nullif(1, 1.0), greatest(1, NULL, 3::int8), least('b', 'a'), pg_typeof(1 + 1.0), pg_typeof('a'::varchar || 'b')
SELECT (1, 2) < (1, 3), (1, NULL) = (2, 3), (NULL, 1) < (2, 3), (1, 2) <> (1, NULL), (1, 2) IN ((3, 4), (1, 2))
SELECT 1 = ANY('{1,2}'), 1 <> ALL(ARRAY[2, NULL]), 'a' = ANY(ARRAY['a']), NULL::int = ANY('{}'), (ARRAY[1, 2.5])[2], '{"a b", c ,NULL,"NULL"}'::text[]
SELECT
;
SELECT 1; SELECT 2
SELECT 1 +
SELEC 1
SELECT 'open
SELECT $1
SELECT *
SELECT 1 + true
SELECT 'a' + 'b'
SELECT 1 || 2
SELECT length(1)
SELECT round(1.5::float8, 1)
SELECT 1 = 'a'::text
SELECT 1 WHERE 1
SELECT CASE WHEN true THEN 1 ELSE 'a'::text END
SELECT coalesce(1, 'x')
SELECT true::date
SELECT 1 LIMIT -1
SELECT 1 OFFSET -1
SELECT 1 ORDER BY 2
SELECT (SELECT 1, 2)
SELECT (SELECT 1 UNION SELECT 2)
SELECT 1 UNION SELECT 1, 2
SELECT 1 UNION SELECT 'a'::text

-- Numbers
SELECT 2147483647 + 1
SELECT (-2147483648) / -1
SELECT 1 / 0
SELECT 1.0 % 0
SELECT '1.5'::int
SELECT '99999'::int2
SELECT 1e308::float8 * 10
SELECT '1e400'::float8
SELECT 1e39::real
SELECT 1000::numeric(5, 2)
SELECT ' 12 '::int, '+1'::int8, 2.5::int, 3.5::int, 2.5::float8::int, (-2.5)::int, 1.005::numeric(5, 2), 1250::numeric(3, -2), 0.001::numeric(2, 4)
SELECT 1e15::float8, 1e14::float8, 1e-5::float8, 0.0001::float8, 1234567::real, 123456::real, 0.1::real::float8, '-0'::float8, 'nan'::real, '-Infinity'::float8, 1e100::float8
SELECT 1e23::float8, 1049600.25::real, 33554450::real, 0.0001::real, 5e-324::float8, 1e6::real, 9007199254740994::float8, 3e38::real, (n * 1e7)::real, (n * 1e17 + 1e16)::float8 FROM generate_series(1, 300) n
SELECT 'nan'::float8 > 'inf'::float8, 'nan'::float8 = 'nan', 0.1::float8::numeric, 1e20::float8::numeric, 1.23456789::real::numeric, 9223372036854775807::float8
SELECT 2.0 ^ 10, 1.5 ^ -2, power(2, 0.5::float8), sqrt(2.0), sqrt(1e-10), sqrt(1e40), div(7.5, 2), mod(-7, 3), scale(1.230), trim_scale(1.230), round(-0.5), exp(1), log(100), pi()
SELECT 't'::bool, 'NO'::bool, ' on '::bool, 'of'::bool, 0::bool, true::text, concat(true)
SELECT 'o'::bool

-- Text and bytes
SELECT 'a' < 'B', 'é' > 'z', 'abc'::varchar(2), substr('abc', -1, 3), substring('abcdef' from 'c(.)'), substring('abc' for 2), trim(leading 'x' from 'xxa'), trim(both ' ' from ' a ')
SELECT 'a_c' LIKE 'a\_c', 'a%' LIKE 'a!%' ESCAPE '!', 'ABC' ILIKE 'a%c', '' LIKE '%', 'aab' LIKE '%a_', 'ab' !~~ 'a%', 'a b' ~ '\mb\M', 'é' ~ '^[[:alpha:]]$', 'a{' ~ 'a{', ']' ~ '[]]'
SELECT regexp_replace('abc', '(a)(b)', '\2\1'), regexp_replace('abc', 'x*', '-', 'g'), regexp_replace('Aa', 'a', '', 'i'), repeat('ab', 2), chr(233), to_hex(-1), quote_ident('user'), quote_literal(E'a\\''')
SELECT string_to_array('a,,b', ','), array_to_string(ARRAY[1, NULL, 2], '-'), cardinality(ARRAY[1]), starts_with('abc', 'ab'), format('%I %% %s', 'A', NULL), split_part('a,b', ',', -1)
SELECT '\x4A 6b'::bytea, 'a\\b\001'::bytea, encode('abc', 'base64'), decode('YWJj', 'base64'), sha256('a'), '{A0EEBC999C0B4EF8BB6D6BB9BD380A11}'::uuid
SELECT '\x4'::bytea
SELECT 'a0ee'::uuid
SELECT substr('a', 1, -1)
SELECT 'a' ~ '('
SELECT 'ab' LIKE 'a\'

-- Time
SELECT '1/12/16 5:22'::timestamp, 'January 8, 1999'::date, '08-Jan-1999'::date, '1999-Jan-08'::date, '19990108'::date, 'Jan 8 99'::date, '1999/1/8 4:05 PM'::timestamp, '8 January 1999 12:00 am'::timestamp
SELECT '2020-01-02T03:04:05.1234567Z'::timestamptz, '2020-01-02 03:04:05 -0830'::timestamptz, '2020-07-01 12:00 Europe/Paris'::timestamptz, '2020-01-02 03:04 PST'::timestamptz, '2020-01-02 +01'::timestamptz
SELECT '2020-01-02 24:00'::timestamp, '2020-01-02 23:59:60'::timestamp, '2020-01-02 03:04+05'::timestamp, 'epoch'::timestamp, '0001-01-01'::date, '9999-12-31 23:59:59'::timestamp, '20200102T030405'::timestamp, 'Thu Jan 02 03:04:05 2020'::timestamp
SELECT '2021-02-29'::date
SELECT '13/1/2020'::date
SELECT '2020-01-02 25:00'::timestamp
SELECT 'soon'::timestamp
SELECT ''::date
SELECT '2020-01-02 03:04+17'::timestamptz
SELECT interval '1 year 2 mons 3 days 04:05:06.5', interval '-1.5 days', interval '1 day ago', interval '100 hours', interval '2w 1d', interval '1 02:03', interval '-1 mon 1 day -1 sec', interval '1.55 mon'
SELECT interval '1 mon' = interval '30 days', date '2020-01-31' + interval '1 mon', timestamp '2020-01-01' - '1 day'::interval, timestamp '2020-01-01' + '1 day', to_timestamp(1.5), make_date(2020, 2, 29), date(timestamp '2020-01-01 10:00')
SELECT date_trunc('quarter', date '2020-05-05'), extract(isoyear from date '2021-01-01'), extract(century from date '2000-12-31'), extract(milliseconds from timestamp '2020-01-01 00:00:01.5'), date_part('hour', date '2020-01-01')
SELECT to_char(timestamp '2020-03-05 00:07:08.09', 'HH12:MI am "at" Month DAY dd/mon/YY MS US Q IW DDD D FMDD')
SELECT extract(hour from date '2020-01-01')
SELECT date_trunc('moment', now())
SELECT interval 'a while'
SELECT now() = current_timestamp, current_date = now()::date, 'now'::timestamptz = now()
SET TIME ZONE 'America/New_York'
SELECT '2021-03-14 02:30'::timestamptz, '2021-11-07 01:30'::timestamptz, timestamptz '2021-03-13 12:00' + '1 day', timestamptz '2021-03-13 12:00' + '24 hours', to_jsonb(timestamptz '2021-01-01 00:00Z'), timestamptz '1800-01-01 00:00Z'
SHOW timezone
SET TIME ZONE -3.5
SHOW TIME ZONE
SELECT timestamptz '2020-01-01 00:00Z', timestamp '2020-01-01' AT TIME ZONE '+02:00'
SET timezone = 'Nowhere/Else'
SET DateStyle = ISO, DMY
SELECT '1/12/16'::date, current_setting('DateStyle')
RESET ALL

-- jsonb
SELECT '{"b":1,"aa":{"y":[],"x":{}},"a":2,"b":3}'::jsonb, '[1.10, 1e2, -0, 1E-2, 123456789012345678901234567890]'::jsonb, '"\u00e9\ud83d\ude00\n\/\u0001"'::jsonb, jsonb_pretty('{"a":[1,{"b":null}],"c":{}}')
SELECT '{"a":1}'::jsonb = '{"a":1.0}', '[1,[2]]'::jsonb @> '[[2]]', '[1,[2]]'::jsonb @> '[2]', '["a"]'::jsonb @> '"a"', '{"a":1}'::jsonb ?& '{a,b}', ('{"a":[5]}'::jsonb)['a'][0], jsonb_extract_path_text('{"a":{"b":2}}', 'a', 'b')
SELECT jsonb_set('[1]', '{5}', '2'), jsonb_set('{"a":1}', '{b}', '2', false), '{"a":1,"b":2}'::jsonb - '{a,c}'::text[], ('1.5'::jsonb)::numeric, ('true'::jsonb)::bool
SELECT * FROM jsonb_each('{"a":1,"b":"x"}'), jsonb_array_elements_text('[1,"y",null]') WITH ORDINALITY e (v, n)
SELECT jsonb_object_keys('{"bb":1,"c":2}')
SELECT jsonb_object_agg(k, v) FROM (VALUES ('a', 1), ('b', NULL)) t (k, v)
SELECT '{"a":}'::jsonb
SELECT '[1,]'::jsonb
SELECT '01'::jsonb
SELECT '1.'::jsonb
SELECT '{"a":1} x'::jsonb
SELECT '"\u0000"'::jsonb
SELECT '"\ud83d"'::jsonb
SELECT ('"1"'::jsonb)::int

-- Tables and their rules
CREATE TABLE people (id int PRIMARY KEY, name varchar(5) NOT NULL DEFAULT 'anon', mail text UNIQUE, score numeric(4, 1) DEFAULT 1 + 1, born timestamp(0), "Odd name" bool)
CREATE TABLE people (a int)
CREATE TABLE IF NOT EXISTS people (a int)
CREATE TABLE twice (a int, a text)
CREATE TABLE keys (a int PRIMARY KEY, b int PRIMARY KEY)
CREATE TABLE keys (a int, PRIMARY KEY (b))
CREATE TABLE bad (a int DEFAULT 'x')
CREATE TABLE nowhere.t (a int)
INSERT INTO people (id) VALUES (1), (2) RETURNING *
INSERT INTO people VALUES (3, DEFAULT, 'c@x', 2.25, '2020-01-01 00:00:00.5'), (4, 'Dee    ', NULL, '3', NULL) RETURNING people.*, id * 2
INSERT INTO people VALUES (5), (1)
INSERT INTO people (id, mail) VALUES (5, 'c@x')
INSERT INTO people (id, name) VALUES (5, NULL)
INSERT INTO people (name) VALUES ('x')
INSERT INTO people (id, name) VALUES (5, 'too long')
INSERT INTO people (id, score) VALUES (5, 1000)
INSERT INTO people (id, born) VALUES (5, 1)
INSERT INTO people (id, id) VALUES (5, 5)
INSERT INTO people (id, nothing) VALUES (5, 5)
INSERT INTO people (id) VALUES (5, 6)
INSERT INTO people (id, name) VALUES (5)
INSERT INTO people (id, name, born) SELECT 5.4, 77, '2020-02-02' LIMIT 1 RETURNING *
INSERT INTO people (id, mail) VALUES (6, 'c@x') ON CONFLICT (mail) DO UPDATE SET score = people.score + excluded.score RETURNING *
INSERT INTO people (id, mail) VALUES (6, 'c@x') ON CONFLICT (id) DO NOTHING
INSERT INTO people (id) VALUES (7), (7) ON CONFLICT DO NOTHING
INSERT INTO people (id) VALUES (8), (8) ON CONFLICT ON CONSTRAINT people_pkey DO UPDATE SET name = 'x'
INSERT INTO people (id) VALUES (1) ON CONFLICT (name) DO NOTHING
INSERT INTO people (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET score = score + 1
UPDATE people SET id = id + 100, (name, score) = ('moved', DEFAULT) WHERE id = 7 RETURNING *
UPDATE people SET id = 2 WHERE id = 1
UPDATE people SET mail = 'same'
UPDATE people SET name = 'a', name = 'b'
UPDATE people SET nothing = 1
UPDATE people SET score = max(score)
UPDATE people p SET name = v.name FROM (VALUES (1, 'Ann'), (2, 'Bo'), (2, 'Bo')) v (id, name) WHERE p.id = v.id RETURNING p.id, p.name, v.id
WITH low AS (SELECT id FROM people WHERE id < 3) UPDATE people SET score = (SELECT count(*) FROM people) WHERE id IN (SELECT id FROM low) RETURNING id, (SELECT sum(score) FROM people)
SELECT * FROM people ORDER BY id DESC
CREATE TABLE visits (id int, at date, note text)
INSERT INTO visits VALUES (1, '2020-01-01', 'a'), (1, '2020-01-01', 'a'), (2, '2020-01-02', NULL), (9, NULL, 'z')
INSERT INTO visits DEFAULT VALUES
INSERT INTO visits SELECT * FROM visits WHERE id = 2
SELECT * FROM people JOIN visits USING (id)
SELECT * FROM people NATURAL FULL JOIN visits
SELECT id, visits.id, people.id FROM people RIGHT JOIN visits USING (id)
SELECT p.id, v.* FROM people p LEFT JOIN LATERAL (SELECT note FROM visits WHERE id = p.id LIMIT 1) v ON true
SELECT p.id, n FROM people p, generate_series(1, p.id) n WHERE p.id < 4
SELECT count(*) FROM people a CROSS JOIN (people b LEFT JOIN visits v ON b.id = v.id) WHERE a.id < b.id
SELECT p.name, count(v.id) FROM people p LEFT JOIN visits v ON v.id = p.id GROUP BY p.id ORDER BY p.id
SELECT id + 1 AS next, count(*) FROM visits GROUP BY next HAVING count(*) > (SELECT 1) ORDER BY 1
SELECT DISTINCT ON (id) id, note FROM visits ORDER BY id, note DESC
SELECT id, row_number() OVER (ORDER BY id DESC) FROM people ORDER BY id FETCH FIRST 3 ROWS ONLY
SELECT sum(id), avg(id), min(note), count(*), array_agg(id) FROM visits WHERE false
SELECT 1 FROM visits HAVING true
SELECT ARRAY(SELECT id FROM people ORDER BY 1), (SELECT (SELECT p.id + q.id) FROM people q WHERE q.id = 1) FROM people p WHERE id = 2
WITH a AS (SELECT id FROM visits), b (n) AS (SELECT a.id FROM a JOIN a other USING (id)) SELECT n, count(*) FROM b GROUP BY n
(SELECT id FROM people ORDER BY id LIMIT 2) UNION ALL VALUES (0.5) ORDER BY 1 DESC
SELECT generate_series(timestamp '2020-01-31', '2020-04-01', '1 mon'), 1
SELECT id FROM people, visits
SELECT nothing FROM people
SELECT people.id FROM people p
SELECT * FROM people, people
SELECT * FROM nothing
SELECT * FROM (SELECT 1)
SELECT * FROM people p, (SELECT p.id) q
SELECT note FROM visits GROUP BY id
SELECT id, (SELECT note) FROM visits GROUP BY id
SELECT id FROM visits WHERE count(*) > 1
SELECT sum(count(*)) FROM visits
SELECT DISTINCT id FROM visits ORDER BY note
SELECT sum(note) FROM visits
DELETE FROM visits v USING people p WHERE p.id = v.id AND p.name = 'Bo' RETURNING v.*, p.name
CREATE UNIQUE INDEX ON visits (id)
CREATE INDEX by_note ON visits (note)
CREATE INDEX by_note ON visits (id)
CREATE INDEX IF NOT EXISTS by_note ON visits (id)
CREATE INDEX ON visits (nothing)
SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = 'public'
DROP INDEX people_mail_key
DROP INDEX by_note
DROP INDEX by_note
ALTER TABLE visits ADD COLUMN cost int NOT NULL DEFAULT 3, DROP COLUMN note
ALTER TABLE visits ADD COLUMN other int NOT NULL
ALTER TABLE visits ADD PRIMARY KEY (cost)
SELECT * FROM visits
SELECT column_name, data_type, is_nullable, character_maximum_length, numeric_precision, numeric_scale FROM information_schema.columns WHERE table_name = 'people' ORDER BY ordinal_position
TRUNCATE visits
SELECT count(*) FROM visits
DROP TABLE visits, nothing
DROP TABLE IF EXISTS visits, nothing
SELECT * FROM visits

CREATE TABLE numbered (id serial PRIMARY KEY, a bigint GENERATED ALWAYS AS IDENTITY, b int2 GENERATED BY DEFAULT AS IDENTITY, v text)
INSERT INTO numbered (v) VALUES ('a'), ('b') RETURNING *
INSERT INTO numbered VALUES (DEFAULT, DEFAULT, 9, 'c') RETURNING *
INSERT INTO numbered (a) VALUES (1)
UPDATE numbered SET a = 1
INSERT INTO numbered (v) SELECT n FROM generate_series(1, 500) n
ALTER TABLE numbered ADD COLUMN more int
INSERT INTO numbered DEFAULT VALUES RETURNING *
TRUNCATE numbered RESTART IDENTITY
INSERT INTO numbered DEFAULT VALUES RETURNING *
SELECT column_default, is_nullable FROM information_schema.columns WHERE table_name = 'numbered'

-- Transactions
COMMIT
SAVEPOINT a
BEGIN
CREATE TABLE draft (id int PRIMARY KEY, code text UNIQUE)
INSERT INTO draft VALUES (1, 'a')
SAVEPOINT a
INSERT INTO draft VALUES (2, 'b')
INSERT INTO draft VALUES (3, 'a')
SELECT 1
ROLLBACK TO a
INSERT INTO draft VALUES (4, 'b')
CREATE INDEX ON draft (code, id)
DROP TABLE people
SELECT * FROM people
ROLLBACK TO SAVEPOINT a
RELEASE a
INSERT INTO draft VALUES (5, 'b')
ALTER TABLE draft ADD COLUMN more int DEFAULT 7
UPDATE draft SET more = 8 WHERE code = 'b'
SET LOCAL application_name = 'here'
SET statement_timeout = 60000
COMMIT
SELECT *, current_setting('application_name'), current_setting('statement_timeout'), (SELECT count(*) FROM people) FROM draft
START TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY
SHOW transaction_isolation
DELETE FROM draft
COMMIT
SHOW TRANSACTION ISOLATION LEVEL
BEGIN; DELETE FROM draft; DROP TABLE draft; CREATE TABLE draft (other text); SET statement_timeout = 0; ROLLBACK
SELECT *, current_setting('statement_timeout') FROM draft
INSERT INTO draft VALUES (6); INSERT INTO draft VALUES (1)
SELECT count(*) FROM draft
BEGIN; SELECT 1; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE
END
SET nothing = 1
SET server_version = 1
SET my.own = 'value'
SHOW my.own
DEALLOCATE nothing
SELECT pg_catalog.pg_namespace.nspname FROM pg_catalog.pg_namespace WHERE oid = 2200
SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL
DISCARD ALL

-- Recursion, several sets in a select list, and other spellings.
CREATE TABLE tree (id int PRIMARY KEY, parent int, label text, UNIQUE (label, id))
INSERT INTO tree VALUES (1, NULL, 'a'), (2, 1, 'b'), (3, 1, NULL), (4, 2, 'd'), (5, 5, 'e')
WITH RECURSIVE up(id, path) AS (SELECT id, label FROM tree WHERE parent IS NULL UNION ALL SELECT t.id, path || '/' || t.label FROM tree t JOIN up ON t.parent = up.id) SELECT * FROM up
WITH RECURSIVE r AS (SELECT 5 AS id UNION SELECT parent FROM tree JOIN r USING (id)) SELECT * FROM r a, r b
WITH RECURSIVE r(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM r) SELECT n FROM r LIMIT 4
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 0.5 FROM r WHERE n < 3) SELECT n FROM r
WITH RECURSIVE a AS (SELECT 1 n UNION ALL SELECT 2.5), b AS (SELECT n FROM a UNION SELECT n + 1 FROM b WHERE n < 3) SELECT * FROM b
SELECT id, (WITH RECURSIVE r(id) AS (SELECT t.id UNION SELECT parent FROM tree JOIN r USING (id)) SELECT count(id) FROM r) FROM tree t
SELECT id, generate_series(1, id), unnest(ARRAY['x', 'y']), generate_subscripts(ARRAY[7, 8, 9], 1) FROM tree WHERE id < 5
SELECT id, label FROM tree WHERE parent > 0 ORDER BY label DESC, parent LIMIT 2 OFFSET 1
SELECT id, parent ISNULL, label isnull FROM tree WHERE id BETWEEN ASYMMETRIC 1 AND 3 GROUP BY ALL id
SELECT json_build_object('b', 1e20::float8, 'a', json_build_object(1, NULL), 'b', '{"k": [1, 2]}'::jsonb, 't', timestamp '2020-01-02')
SELECT indkey, indkey[0], indoption, 1 = ANY (indkey), unnest(indkey), generate_subscripts(indkey, 1) FROM pg_index WHERE indrelid = 'tree'::regclass
SELECT set_config('app.tenant', 'a', false), set_config('timezone', 'asia/tokyo', true)
SELECT current_setting('app.tenant'), current_setting('timezone')
SELECT pg_size_pretty(sum(id::bigint * 5000)) FROM tree
SELECT constraint_name::text, column_name::text, ordinal_position::int FROM information_schema.key_column_usage WHERE table_name = 'tree'
CREATE TABLE measures (a numeric(7, 2), b numeric, c smallint, d real, e timestamp(3), f date, g numeric(5, -2), h int GENERATED ALWAYS AS IDENTITY)
SELECT column_name::text, numeric_precision::int, numeric_precision_radix::int, numeric_scale::int, datetime_precision::int, is_identity::text FROM information_schema.columns WHERE table_name = 'measures'
ALTER TABLE tree ADD COLUMN note text
SELECT * FROM tree
ANALYZE VERBOSE tree (id), measures
VACUUM (ANALYZE) tree
RESET TIME ZONE
DROP INDEX CONCURRENTLY IF EXISTS absent
COPY tree TO STDOUT (FORMAT csv, HEADER maybe)
COPY tree TO STDOUT (FORMAT excel)
COPY tree TO STDOUT (SEPARATOR ';')
COPY tree TO STDOUT CSV DELIMITER

-- character(n)
CREATE TABLE codes (code char(4) PRIMARY KEY, flag character DEFAULT 'y', wide char(6) DEFAULT 'ab' UNIQUE, loose varchar(6), free text) WITH (fillfactor = 90)
CREATE TABLE overfull (id int) WITH (fillfactor = 101)
CREATE TABLE narrow (code char(0))
INSERT INTO codes (code, loose, free) VALUES ('a', 'a ', 'a ')
INSERT INTO codes VALUES ('b  ', '', 'é', 'b', 'b'), ('abcd   ', NULL, NULL, 'x', 'x'), (12, true::text::char, E'a\t', NULL, NULL), ('', ' ', ' a', '', ' ')
INSERT INTO codes VALUES ('a ', 'n', 'other')
INSERT INTO codes VALUES ('c', 'n', 'ab ')
INSERT INTO codes VALUES ('abcde')
INSERT INTO codes VALUES ('a  ', 'n', 'z') ON CONFLICT (code) DO UPDATE SET flag = excluded.flag RETURNING *
SELECT * FROM codes ORDER BY code
SELECT wide FROM codes ORDER BY wide DESC LIMIT 4
SELECT code FROM codes WHERE code = 'a  '
SELECT code FROM codes WHERE code IN ('a ', 'b', 'zz') AND wide >= 'ab  '
SELECT code FROM codes WHERE code = ANY (ARRAY['a ', 'b'])
SELECT code, code = loose, code = free, loose = code, code < 'a ', code BETWEEN 'a' AND 'b ', code IS DISTINCT FROM 'b ' FROM codes
SELECT code, length(code), octet_length(wide), code || '|', '|' || code, code || 1, upper(code), concat(code, '|'), format('%s|', code) FROM codes
SELECT code, code LIKE 'a', code LIKE 'a___', code ILIKE 'A%', code ~ 'a$', code !~* 'A +$', free LIKE code FROM codes
SELECT code::text, code::varchar, code::char(2), code::char(6), code::char, code::bpchar, code::name, to_jsonb(code), jsonb_build_object(code, wide) FROM codes
SELECT min(code), max(wide), count(DISTINCT flag), string_agg(code, ',' ORDER BY code), array_agg(code ORDER BY code) FROM codes
SELECT coalesce(wide, code), coalesce(code, free), coalesce(free, code), nullif(code, 'a'), greatest(code, 'b'), CASE code WHEN 'a ' THEN code ELSE 'no ' END FROM codes
SELECT flag, count(*) FROM codes GROUP BY flag
SELECT count(*) FROM (SELECT code FROM codes UNION SELECT code::char(8) FROM codes) once
SELECT a.code, b.code FROM codes a JOIN codes b ON a.code = b.loose
SELECT code FROM codes WHERE code IN (SELECT loose FROM codes)
SELECT 'abc'::char, char 'abc', 'ab '::char(2), 'a  b'::char(3), 12::char(4)::int, true::char(5), 'a'::char(3) = 'a'::char(5), pg_typeof('a'::char)
UPDATE codes SET wide = code, loose = code, free = wide WHERE code = 'b' RETURNING *
ALTER TABLE codes ADD COLUMN more char(3) DEFAULT 'xy'
SELECT code, more FROM codes WHERE wide = 'b'
SELECT column_name::text, data_type::text, character_maximum_length::int, column_default::text FROM information_schema.columns WHERE table_name = 'codes'
SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'codes'::regclass AND attnum > 0
TRUNCATE codes, codes RESTART IDENTITY
SELECT count(*) FROM codes WHERE wide = 'b'

-- Names that are keywords in other dialects, or in other places
WITH top AS (SELECT 1 AS top, 2 AS interval, 3 AS trim, 4 AS cube) SELECT top, top.top, interval, trim FROM top WHERE interval = 2 GROUP BY top, interval, trim, cube
SELECT 1 member, 2 sort, 3 view, 4 match, settings.a, output.a FROM (SELECT 1 a) settings JOIN (SELECT 2 a) output ON true
SELECT semi.a, global.a, partition.a FROM (SELECT 1 a) semi JOIN (SELECT 2 a) global ON true JOIN (SELECT 3 a) partition ON true
SELECT '1 day'::interval, CAST('2 days' AS interval), interval '3 days', '{1 day}'::interval[], div(7, 2), format('%s', 1)

-- Mistakes stay mistakes
SELECT 1 = = 1
SELECT 1 +
SELECT 2 * / 3
SELECT 'a' || 'b' FORM codes c
SELECT TOP 1 code FROM codes
INSERT INTO codes VALUES ('a') ON CONFLICT (code) DO NOTHIN
CREATE TABLE mistaken (id int,, name text)
