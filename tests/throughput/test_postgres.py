"""The PostgreSQL API has no way of its own to set throughput, but is held to it like the others."""

import psycopg
import pytest

from ..postgres.clients import connect, new_database


def test_a_table_is_throttled_and_meets_faults(server, manage):
    with connect(new_database(server.ready["postgres"])) as connection:
        connection.execute("CREATE TABLE t (k int PRIMARY KEY, v text)")
        names = {"database": connection.info.dbname, "container": "t"}
        manage("PUT", "throughput", {"units": 400}, **names)
        with pytest.raises(psycopg.errors.ConfigurationLimitExceeded, match="try again in"):
            for written in range(60):
                connection.execute("INSERT INTO t VALUES (%s, %s)", [written, "x" * 900_000])
        manage("PUT", "throughput", {"units": 30_000}, **names)
        manage("POST", "faults", {"kind": "throttle", "count": 1, "api": "postgres"} | names)
        with pytest.raises(psycopg.errors.ConfigurationLimitExceeded):
            connection.execute("SELECT * FROM t")
        assert connection.execute("SELECT count(*) FROM t").fetchone() == (written,)
    assert manage("GET", "stats", **names)["throttles"] == 2
