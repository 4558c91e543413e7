-- The PostgreSQL engine's tables and functions; mod.rs has the idea, and layout.rs the keys.
-- 9223372036854775807 in `died` marks a current version. It is spelled out so that partial indexes can match it.

CREATE SCHEMA IF NOT EXISTS orrery;

-- One row.
CREATE TABLE orrery.account (
    format int NOT NULL,
    id text NOT NULL DEFAULT gen_random_uuid(),
    shards int NOT NULL,
    -- The generation in the bits from 40 up, and below them a count of changes to the catalog.
    fence bigint NOT NULL DEFAULT 0,
    timeline text NOT NULL,
    -- For each generation that has ended: the time of its last commit that survived.
    forks bigint[] NOT NULL DEFAULT '{}',
    -- Versions that died by this time may be gone.
    collected bigint NOT NULL DEFAULT 0
);
-- The account's keys, but for a primary that the gateways are given.
CREATE TABLE orrery.secret (name text PRIMARY KEY, key text NOT NULL);
CREATE TABLE orrery.catalog (id bigint PRIMARY KEY, kind int NOT NULL, body bytea NOT NULL);
CREATE TABLE orrery.gateway (
    number int PRIMARY KEY,
    token bigint NOT NULL,
    seen timestamptz NOT NULL,
    fence bigint NOT NULL,
    horizon bigint NOT NULL
);
-- What the keys of dropped containers and indexes start with.
CREATE TABLE orrery.garbage (prefix bytea PRIMARY KEY, stamp bigint NOT NULL);

-- The other tables are distributed by `s`. A commit holds its shards' rows locked, and is later than their stamps.
CREATE TABLE orrery.shard (
    s int PRIMARY KEY,
    stamp bigint NOT NULL DEFAULT 0,
    fence bigint NOT NULL DEFAULT 0,
    commits bigint NOT NULL DEFAULT 0
);
-- Each gateway's last group of commits. A null answer means that it was not applied, and now cannot be.
CREATE TABLE orrery.outcome (s int, gateway int, id bigint NOT NULL, answer bigint[], PRIMARY KEY (s, gateway));

CREATE TABLE orrery.item (
    born bigint NOT NULL,
    died bigint,
    version bigint NOT NULL,
    lsn bigint NOT NULL,
    s int,
    key bytea,
    -- The order key, unless that is the key.
    place bytea,
    -- Its place in the feed of latest versions, unless it is hidden.
    listing bytea,
    body bytea NOT NULL,
    PRIMARY KEY (s, key, died)
) WITH (toast_tuple_target = 8160);
CREATE INDEX item_by_place ON orrery.item (s, place, died) WHERE place IS NOT NULL;
CREATE INDEX item_by_listing ON orrery.item (s, listing, died) WHERE listing IS NOT NULL;
CREATE INDEX item_dead ON orrery.item (s, died) WHERE died < 9223372036854775807;

-- Index entries, claims and receipts.
CREATE TABLE orrery.entry (
    born bigint NOT NULL,
    died bigint,
    s int,
    key bytea,
    value bytea NOT NULL,
    -- The uncut key, if it was cut.
    whole bytea,
    PRIMARY KEY (s, key, died)
);
CREATE INDEX entry_dead ON orrery.entry (s, died) WHERE died < 9223372036854775807;

-- One row for each commit to a range. The sizes are sums over the range's own commits so far.
CREATE TABLE orrery.log (
    lsn bigint,
    stamp bigint NOT NULL,
    id bigint NOT NULL,
    items bigint NOT NULL,
    edges bigint NOT NULL,
    bytes bigint NOT NULL,
    -- The log number of a superseded item that was read before it had one.
    prior bigint,
    s int,
    key bytea,
    -- Hashes of the partitions and adjacency lists that the commit touched.
    touched bigint[] NOT NULL,
    changes bytea NOT NULL,
    PRIMARY KEY (s, key, lsn)
) WITH (toast_tuple_target = 8160);

CREATE TABLE orrery.shape (s int, key bytea, stamp bigint, body bytea NOT NULL, PRIMARY KEY (s, key, stamp));

-- plan.rs has these types' fields, in the same order.
CREATE TYPE orrery.condition AS (kind int, s int, key bytea, number bigint, value bytea, touched bigint[]);
CREATE TYPE orrery.range_write AS (
    s int, log bytea, parents bytea[], feed bytea, items bigint, edges bigint, bytes bigint, touched bigint[],
    changes bytea, ahead bytea, ended bytea[], keys bytea[], places bytea[], versions bigint[], listed boolean[],
    bodies bytea[]
);
CREATE TYPE orrery.entry_write AS (s int, ended bytea[], keys bytea[], contents bytea[], wholes bytea[]);
CREATE TYPE orrery.shape_write AS (s int, key bytea, body bytea);
CREATE TYPE orrery.commit_plan AS (
    id bigint, conditions orrery.condition[], ranges orrery.range_write[], entries orrery.entry_write[],
    shapes orrery.shape_write[]
);

-- Applies a group of commits, each if its conditions hold after those before it. `_shards` ascend from `_first`.
-- For each commit the answer holds its time and the count and list of its log numbers; or 0 and the count and list of
-- the conditions that failed. It is null if the gateway's catalog is out of date.
--
-- Rows are looked up one key at a time: a plan that was made for `= ANY` while a table was small reads whole shards.
CREATE FUNCTION orrery.apply(
    _first int, _shards int[], _gateway int, _id bigint, _fence bigint, _commits orrery.commit_plan[]
) RETURNS bigint[] LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    _commit orrery.commit_plan;
    _condition orrery.condition;
    _range orrery.range_write;
    _entries orrery.entry_write;
    _shape orrery.shape_write;
    _answer bigint[] := '{}';
    _list bigint[];
    _stamp bigint := _id;
    _applied bigint := 0;
    _s int; _at int; _key bytea; _value bytea; _holds boolean;
    _number bigint; _lsn bigint; _prior bigint; _items bigint; _edges bigint; _bytes bigint;
BEGIN
    FOREACH _s IN ARRAY _shards LOOP
        SELECT stamp, fence = _fence INTO _number, _holds FROM orrery.shard WHERE s = _s FOR UPDATE;
        IF _holds IS NOT TRUE THEN RETURN NULL; END IF;
        _stamp := greatest(_stamp, _number);
    END LOOP;

    FOREACH _commit IN ARRAY _commits LOOP
        _list := '{}';
        _at := 0;
        FOREACH _condition IN ARRAY _commit.conditions LOOP
            _s := _condition.s;
            IF _condition.kind = 0 THEN
                SELECT version INTO _number FROM orrery.item
                WHERE s = _s AND key = _condition.key AND died = 9223372036854775807;
                _holds := _number IS NOT DISTINCT FROM _condition.number;
            ELSIF _condition.kind = 1 THEN
                SELECT value INTO _value FROM orrery.entry
                WHERE s = _s AND key = _condition.key AND died = 9223372036854775807;
                _holds := _value IS NOT DISTINCT FROM _condition.value;
            ELSE
                SELECT lsn INTO _lsn FROM orrery.log
                WHERE s = _s AND key = _condition.key AND stamp <= _condition.number ORDER BY lsn DESC LIMIT 1;
                SELECT lsn INTO _lsn FROM orrery.log
                WHERE s = _s AND key = _condition.key AND lsn > coalesce(_lsn, 0) AND touched && _condition.touched
                LIMIT 1;
                _holds := _lsn IS NULL;
            END IF;
            IF NOT _holds THEN _list := _list || _at::bigint; END IF;
            _at := _at + 1;
        END LOOP;
        IF cardinality(_list) > 0 THEN
            _answer := _answer || ARRAY[0, cardinality(_list)]::bigint[] || _list;
            CONTINUE;
        END IF;

        -- Groups with the same first shard take turns, so its number in the low byte makes the time unique.
        _stamp := ((greatest(_stamp, _commit.id) >> 8) + 1 << 8) + _first;
        _applied := _applied + 1;
        FOREACH _range IN ARRAY _commit.ranges LOOP
            _s := _range.s;
            SELECT lsn, items, edges, bytes INTO _lsn, _items, _edges, _bytes FROM orrery.log
            WHERE s = _s AND key = _range.log ORDER BY lsn DESC LIMIT 1;
            FOREACH _key IN ARRAY _range.parents LOOP
                EXIT WHEN _lsn IS NOT NULL;
                SELECT lsn INTO _lsn FROM orrery.log WHERE s = _s AND key = _key ORDER BY lsn DESC LIMIT 1;
            END LOOP;
            _lsn := coalesce(_lsn, 0) + 1;
            _list := _list || _lsn;
            _prior := NULL;
            FOREACH _key IN ARRAY _range.ended LOOP
                UPDATE orrery.item SET died = _stamp WHERE s = _s AND key = _key AND died = 9223372036854775807
                RETURNING lsn INTO _number;
                IF _key = _range.ahead THEN _prior := _number; END IF;
            END LOOP;
            IF cardinality(_range.keys) > 0 THEN
                INSERT INTO orrery.item (born, died, version, lsn, s, key, place, listing, body)
                SELECT _stamp, 9223372036854775807, version, _lsn, _s, key, place,
                    CASE WHEN listed THEN _range.feed || int8send(_lsn) || substr(coalesce(place, key), 5) END, body
                FROM unnest(_range.keys, _range.places, _range.versions, _range.listed, _range.bodies)
                    AS written (key, place, version, listed, body);
            END IF;
            INSERT INTO orrery.log (lsn, stamp, id, items, edges, bytes, prior, s, key, touched, changes) VALUES (
                _lsn, _stamp, _commit.id, coalesce(_items, 0) + _range.items, coalesce(_edges, 0) + _range.edges,
                coalesce(_bytes, 0) + _range.bytes, _prior, _s, _range.log, _range.touched, _range.changes
            );
        END LOOP;
        FOREACH _entries IN ARRAY _commit.entries LOOP
            _s := _entries.s;
            FOREACH _key IN ARRAY _entries.ended LOOP
                UPDATE orrery.entry SET died = _stamp WHERE s = _s AND key = _key AND died = 9223372036854775807;
            END LOOP;
            IF cardinality(_entries.keys) > 0 THEN
                INSERT INTO orrery.entry (born, died, s, key, value, whole)
                SELECT _stamp, 9223372036854775807, _s, key, value, whole
                FROM unnest(_entries.keys, _entries.contents, _entries.wholes) AS written (key, value, whole);
            END IF;
        END LOOP;
        FOREACH _shape IN ARRAY _commit.shapes LOOP
            INSERT INTO orrery.shape (s, key, stamp, body) VALUES (_shape.s, _shape.key, _stamp, _shape.body);
        END LOOP;
        _answer := _answer || ARRAY[_stamp, cardinality(_list)] || _list;
    END LOOP;

    IF _applied > 0 THEN
        FOREACH _s IN ARRAY _shards LOOP
            UPDATE orrery.shard SET stamp = _stamp, commits = commits + _applied WHERE s = _s;
        END LOOP;
        INSERT INTO orrery.outcome AS last VALUES (_first, _gateway, _id, _answer)
        ON CONFLICT (s, gateway) DO UPDATE SET id = excluded.id, answer = excluded.answer WHERE last.id < excluded.id;
        IF NOT FOUND THEN RAISE 'the gateway has given this commit up'; END IF;
    END IF;
    RETURN _answer;
END $$;

-- `apply`, for a group within one shard. Citus runs it on the worker that has the shard.
CREATE FUNCTION orrery.apply_within(
    _first int, _shards int[], _gateway int, _id bigint, _fence bigint, _commits orrery.commit_plan[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN orrery.apply(_first, _shards, _gateway, _id, _fence, _commits);
END $$;

-- `apply`, for one commit to all shards that changes the catalog too. A null body removes its part.
CREATE FUNCTION orrery.alter_catalog(
    _first int, _shards int[], _gateway int, _id bigint, _fence bigint, _commits orrery.commit_plan[],
    _ids bigint[], _kinds int[], _bodies bytea[], _garbage bytea[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _answer bigint[] := orrery.apply(_first, _shards, _gateway, _id, _fence, _commits);
BEGIN
    IF _answer[1] > 0 THEN
        UPDATE orrery.shard SET fence = _fence + 1;
        UPDATE orrery.account SET fence = _fence + 1;
        DELETE FROM orrery.catalog WHERE id = ANY (_ids);
        INSERT INTO orrery.catalog
        SELECT * FROM unnest(_ids, _kinds, _bodies) AS part (id, kind, body) WHERE body IS NOT NULL;
        INSERT INTO orrery.garbage SELECT unnest(_garbage), _answer[1] ON CONFLICT DO NOTHING;
    END IF;
    RETURN _answer;
END $$;

-- The answer of a group whose reply was lost. The lock waits for the group, and the write waits for the standbys.
CREATE FUNCTION orrery.resolve(_first int, _gateway int, _id bigint) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _answer bigint[];
BEGIN
    PERFORM 1 FROM orrery.shard WHERE s = _first FOR UPDATE;
    INSERT INTO orrery.outcome AS last VALUES (_first, _gateway, _id, NULL)
    ON CONFLICT (s, gateway) DO UPDATE SET id = excluded.id, answer = CASE WHEN last.id = excluded.id THEN last.answer END
    WHERE last.id <= excluded.id
    RETURNING answer INTO _answer;
    RETURN _answer;
END $$;

-- Brings all shards up to the latest one's time. Every commit up to that time is then visible, and all others will be
-- later. It waits for the commits in flight, and writes nothing if there has been no commit since the last time.
CREATE FUNCTION orrery.seal(_shards int, OUT _stamp bigint, OUT _fence bigint) LANGUAGE plpgsql AS $$
DECLARE
    _least bigint;
BEGIN
    SELECT max(stamp), min(stamp), max(fence) INTO _stamp, _least, _fence FROM orrery.shard;
    IF _least < _stamp THEN
        SET LOCAL synchronous_commit = off;
        FOR _s IN 0 .. _shards - 1 LOOP
            UPDATE orrery.shard SET stamp = _stamp WHERE s = _s AND stamp < _stamp;
        END LOOP;
    END IF;
END $$;

CREATE FUNCTION orrery.timeline() RETURNS text LANGUAGE sql AS 'SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)';

-- Every connection to the primary starts with this, so no commit follows a failover before the generation has risen.
CREATE FUNCTION orrery.enter() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _account orrery.account;
    _stamp bigint;
    _fence bigint;
BEGIN
    SELECT * INTO _account FROM orrery.account;
    IF _account.timeline = orrery.timeline() THEN RETURN; END IF;
    FOR _s IN 0 .. _account.shards - 1 LOOP
        PERFORM 1 FROM orrery.shard WHERE s = _s FOR UPDATE;
    END LOOP;
    SELECT max(stamp) INTO _stamp FROM orrery.shard;
    UPDATE orrery.account
    SET timeline = orrery.timeline(), forks = forks || _stamp, fence = (cardinality(forks) + 1)::bigint << 40
    WHERE timeline <> orrery.timeline() RETURNING fence INTO _fence;
    IF FOUND THEN UPDATE orrery.shard SET stamp = _stamp, fence = _fence; END IF;
END $$;

-- Gives a new gateway the number that has been free the longest, or null if none is.
CREATE FUNCTION orrery.register(_token bigint, _lease_seconds int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    _number int;
    _collected bigint;
BEGIN
    SELECT collected INTO _collected FROM orrery.account FOR UPDATE;
    SELECT number INTO _number FROM generate_series(1, 255) AS number LEFT JOIN orrery.gateway USING (number)
    WHERE seen IS NULL OR seen <= now() - make_interval(secs => _lease_seconds) ORDER BY seen NULLS FIRST, number LIMIT 1;
    IF FOUND THEN
        DELETE FROM orrery.gateway WHERE number = _number;
        INSERT INTO orrery.gateway VALUES (_number, _token, now(), -1, _collected);
    END IF;
    RETURN _number;
END $$;

-- A gateway's sign of life. It returns the numbers of the gateways that have given one lately, or null if this one's
-- number has gone to another. A failover may have lost its row.
CREATE FUNCTION orrery.report(_number int, _token bigint, _fence bigint, _horizon bigint, _live_seconds int)
RETURNS int[] LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL synchronous_commit = off;
    INSERT INTO orrery.gateway AS own VALUES (_number, _token, now(), _fence, _horizon)
    ON CONFLICT (number) DO UPDATE SET seen = excluded.seen, fence = excluded.fence, horizon = excluded.horizon
    WHERE own.token = excluded.token;
    IF NOT FOUND THEN RETURN NULL; END IF;
    RETURN ARRAY(
        SELECT number FROM orrery.gateway WHERE seen > now() - make_interval(secs => _live_seconds) ORDER BY number
    );
END $$;
