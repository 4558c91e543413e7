"""Puts the same seeded random statements to Orrery and to Cassandra 5.0, and compares every answer.

    python differential.py --orrery PORT --key KEY --cassandra PORT [--statements 5000] [--seed 1]

Both servers are on loopback, and the keyspace `differential` is dropped on both. It fails below 99.5% agreement, or
if both servers give an answer and the answers differ.
"""

import argparse
import random
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from cassandra import RequestExecutionException, RequestValidationException
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile, NoHostAvailable
from cassandra.protocol import ErrorMessage, _ProtocolHandler
from cassandra.query import SimpleStatement, tuple_factory
from statements import USER_TYPE, Table

STATEMENTS_PER_TABLE = 125
REQUIRED_AGREEMENT = 0.995


def connect(port, user, password):
    profile = ExecutionProfile(request_timeout=60, row_factory=tuple_factory)
    cluster = Cluster(
        ["127.0.0.1"],
        port=port,
        protocol_version=4,
        auth_provider=PlainTextAuthProvider(user, password),
        execution_profiles={EXEC_PROFILE_DEFAULT: profile},
        schema_metadata_enabled=False,
        connect_timeout=60,
        control_connection_timeout=60,
    )
    session = cluster.connect()
    # The compiled decoder cannot read the nulls that a list of write times may hold.
    session.client_protocol_handler = _ProtocolHandler
    session.execute("DROP KEYSPACE IF EXISTS differential")
    session.execute("CREATE KEYSPACE differential WITH replication = {'class':'SimpleStrategy','replication_factor':1}")
    session.set_keyspace("differential")
    session.execute(USER_TYPE)
    return session


def comparable(name, value):
    """The two servers wrote a moment apart, so a remaining life is compared to the nearest thousand seconds."""
    return re.sub(r"\d+", lambda ttl: str(round(int(ttl[0]), -3)), repr(value)) if "ttl(" in name else repr(value)


def answer(session, statement, page_size):
    """The kind of outcome, what must be equal in it, and any error's text."""
    try:
        result = session.execute(SimpleStatement(statement, fetch_size=page_size))
        names = result.column_names or []
        return "rows", (names, [list(map(comparable, names, row)) for row in result]), ""
    except (RequestValidationException, RequestExecutionException, ErrorMessage, NoHostAvailable) as error:
        return "error", type(error).__name__, str(error)[-200:]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--orrery", type=int, required=True)
    parser.add_argument("--key", required=True)
    parser.add_argument("--cassandra", type=int, required=True)
    parser.add_argument("--statements", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    ours, theirs = (
        connect(arguments.orrery, "localhost", arguments.key),
        connect(arguments.cassandra, *["cassandra"] * 2),
    )
    rng, pool = random.Random(arguments.seed), ThreadPoolExecutor(1)
    agreed = wrong = refused = with_rows = 0
    for number in range(arguments.statements):
        if number % STATEMENTS_PER_TABLE == 0:
            table = Table(rng, f"t{number}")
            for definition in table.definitions():
                ours.execute(definition)
                theirs.execute(definition)
            table.wait_for_indexes(theirs)
        statement, page_size = table.statement(), rng.choice([None, 1, 2, 3, 7, 5000])
        if " IF " in statement:
            # Cassandra times a conditional write to the millisecond, so it can lose to a write just before it.
            time.sleep(0.002)
        # Cassandra 5.0.9 rejects some of its own paging states for groups, so it gives those in one page.
        is_grouped = "GROUP BY" in statement and "ORDER BY" not in statement
        pending = pool.submit(answer, theirs, statement, None if is_grouped else page_size)
        found, expected = answer(ours, statement, page_size), pending.result()
        if found[:2] == expected[:2]:
            agreed += 1
            refused += found[0] == "error"
            with_rows += found[0] == "rows" and bool(found[1][1])
        else:
            wrong += found[0] == expected[0] == "rows"
            print(*table.definitions(), f"{statement} -- pages of {page_size}", sep="\n")
            print(f"  Orrery:    {found}\n  Cassandra: {expected}\n", flush=True)
    print(f"{agreed}/{arguments.statements} agree ({with_rows} on rows, {refused} on a refusal); {wrong} wrong answers")
    sys.exit(wrong > 0 or agreed < REQUIRED_AGREEMENT * arguments.statements)


if __name__ == "__main__":
    main()
