"""Flags, variables and the settings file."""

import base64
import re
import subprocess
from pathlib import Path

import pytest

from harness import WRONG_KEY, binary, free_port

from .refusal import refusal

KEYS = {source: base64.b64encode(source.encode() * 6).decode() for source in ["flag", "variable", "file"]}


def test_a_flag_outranks_a_variable_which_outranks_the_file(start_server, tmp_path):
    config = tmp_path / "orrery.toml"
    config.write_text(f'key = "{KEYS["file"]}"')
    env = {"ORRERY_KEY": KEYS["variable"]}
    assert start_server("--config", config).key == KEYS["file"]
    assert start_server("--config", config, env=env).key == KEYS["variable"]
    assert start_server("--config", config, "--key", KEYS["flag"], env=env).key == KEYS["flag"]


@pytest.mark.parametrize(("value", "is_on"), [("1", True), ("true", True), ("0", False), ("off", False)])
def test_a_variable_turns_a_switch_on_or_off(start_server, tmp_path, value, is_on):
    (tmp_path / "orrery.toml").write_text("quiet = true")
    server = start_server("--config", tmp_path / "orrery.toml", env={"ORRERY_QUIET": value})
    assert (server.key not in server.output) == is_on


def test_the_file_takes_numbers_lists_and_tables_as_windows_saves_them(start_server, tmp_path):
    port = free_port()
    lines = [f"sql_port = {port}", 'memory = "256 MB"', 'tls-name = ["a.test", "b.test"]', "emulator = false"]
    lines += ["[advertise]", 'cassandra = "localhost:9042"']
    (tmp_path / "orrery.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    server = start_server(env={"ORRERY_CONFIG": str(tmp_path / "orrery.toml")})
    assert (server.port("sql"), server.ready["cassandra"]) == (port, "localhost:9042")


def test_a_path_in_the_file_starts_from_the_file(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/orrery.toml").write_text('tls-cert = "a.pem"\ntls-key = "a.key"')
    assert "etc/a.pem" in refusal(tmp_path, "--config", "etc/orrery.toml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sql-prot = 1", "'sql-prot' is not a setting"),
        ("sql-port = 70000", "--sql-port"),
        ('emulator = "yes"', "true or false"),
        (f"quiet = true\nkey = {WRONG_KEY}", "line 2"),
        ('advertise = ["redis=localhost:1"]', "'redis' is not an API"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, cause):
    (tmp_path / "orrery.toml").write_text(text)
    message = refusal(tmp_path, "--config", "orrery.toml")
    assert "orrery.toml" in message and cause in message and WRONG_KEY not in message


def test_every_flag_has_its_variable_and_is_in_the_manual():
    usage = subprocess.check_output([binary(), "serve", "--help"], text=True, env={"ORRERY_KEY": WRONG_KEY})
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    flags = re.findall(r"^ {6}--([a-z-]+)", usage, re.MULTILINE)
    assert len(flags) > 20 and WRONG_KEY not in usage
    assert [flag for flag in flags if "ORRERY_" + flag.upper().replace("-", "_") not in usage] == []
    assert [flag for flag in flags if f"`--{flag}" not in manual] == []
