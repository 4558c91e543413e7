"""psycopg and psql, for Orrery and for a real PostgreSQL alike."""

import os
import subprocess
import uuid

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from psycopg.pq import DiagnosticField, ExecStatus

from harness.postgres import program


def connect(url, **options):
    return psycopg.connect(url, **({"autocommit": True} | options))


def new_database(url, options=""):
    """Returns what connects to it."""
    name = f"d{uuid.uuid4().hex[:16]}"
    with connect(url) as connection:
        connection.execute(f"CREATE DATABASE {name} {options}")
    return make_conninfo(url, dbname=name, options="-c timezone=UTC")


def new_oracle(url):
    return new_database(url, "TEMPLATE template0 LOCALE 'C.UTF-8'")


def psql(url, script, *flags, cwd=None):
    """All that psql prints."""
    command = [program("psql"), "-X", "-d", url, *flags]
    environment = os.environ | {"LC_ALL": "C.UTF-8"}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, input=script, text=True, cwd=cwd, env=environment, **output).stdout


def answer(connection, statement):
    """The SQLSTATE, or the command tag, the columns and the rows as text. Rows are sorted unless the statement is."""
    result = connection.pgconn.exec_(statement.encode())
    if result.status == ExecStatus.FATAL_ERROR:
        return (result.error_field(DiagnosticField.SQLSTATE) or b"lost").decode()
    columns = range(result.nfields)
    rows = [[result.get_value(row, column) for column in columns] for row in range(result.ntuples)]
    is_ordered = "ORDER BY" in statement[statement.rfind(")") + 1 :]
    described = [(result.fname(column), result.ftype(column)) for column in columns]
    return result.command_status, described, rows if is_ordered else sorted(rows, key=repr)


def rows(connection, statement, *parameters):
    return connection.execute(statement, parameters or None).fetchall()


def load(connection, statement, data, piece=1 << 16):
    with connection.cursor().copy(statement) as copy:
        for start in range(0, len(data), piece):
            copy.write(data[start : start + piece])


def refusal(connection, statement, *parameters):
    """What the server says of a statement that must fail."""
    with pytest.raises(psycopg.Error) as caught:
        connection.execute(statement, parameters or None)
    return caught.value.diag
