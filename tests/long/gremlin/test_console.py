"""The real Gremlin console. Needs Maven and Java 17, and for the console of 3.4 a Java 11 named by JAVA_11."""

import os
import subprocess

import pytest

pytestmark = pytest.mark.timeout(900)

PROJECT = """<project><modelVersion>4.0.0</modelVersion><groupId>tests</groupId><artifactId>console</artifactId>
<version>0</version><dependencies><dependency><groupId>org.apache.tinkerpop</groupId>
<artifactId>gremlin-console</artifactId><version>{version}</version></dependency></dependencies></project>"""

# As Microsoft's quickstart has it, but for the address.
COSMOS_SETTINGS = """
hosts: [localhost]
port: {port}
username: /dbs/sample-database/colls/sample-graph
password: {key}
connectionPool: {{
  enableSsl: true
}}
serializer: {{ className: org.apache.tinkerpop.gremlin.{serializer}, config: {{ serializeResultToString: true }}}}
"""


def console(version, folder, lines, *java_options):
    """What the console prints after `==>` when `lines` are typed, and all that it prints."""
    java = os.environ.get("JAVA_11") if version.startswith("3.4") else "java"
    if not java:
        pytest.skip("this console needs Java 11")
    (folder / "pom.xml").write_text(PROJECT.format(version=version))
    fetch = ["mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=lib"]
    subprocess.run(fetch, cwd=folder, check=True)
    (folder / "ext").mkdir()
    (folder / "ext/plugins.txt").write_text("org.apache.tinkerpop.gremlin.console.jsr223.DriverGremlinPlugin\n")
    options = [f"-Duser.home={folder}", "-Dtinkerpop.ext=ext", "-Djline.terminal=none", *java_options]
    command = [java, *options, "-cp", "lib/*", "org.apache.tinkerpop.gremlin.console.Console", "--color"]
    typed = "\n".join([*lines, ":exit", ""])
    output = subprocess.run(command, cwd=folder, input=typed, text=True, stdout=subprocess.PIPE, check=True).stdout
    return [line.split("==>", 1)[1] for line in output.splitlines() if "==>" in line], output


def test_with_the_settings_that_orrery_writes(start_server, tmp_path):
    server = start_server()
    [connect] = [line.strip() for line in server.output.splitlines() if ":remote connect" in line]
    session = {
        "ann = g.addV('person').property(id, 1).property('name', 'Ann').next()": ["v[1]"],
        "g.addV('cat').property(id, 2).\n  addE('owns').from(ann).property(id, 3)": ["e[3][1-owns->2]"],
        "g.V(ann).valueMap()": ["{name=[Ann]}"],
        "g.V().out().path()": ["path[v[1], v[2]]"],
        "g.V().label().toList()": ["person", "cat"],
        "1 + 1": ["2"],
    }
    results, output = console("3.7.3", tmp_path, [connect, ":remote console", *session])
    assert results[2:] == [result for expected in session.values() for result in expected], output


@pytest.mark.parametrize(
    ("version", "serializer"),
    [("3.4.13", "driver.ser.GraphSONMessageSerializerV2d0"), ("3.7.3", "util.ser.GraphSONMessageSerializerV2")],
)
def test_microsofts_quickstart(start_server, tmp_path, version, serializer):
    server = start_server("--ephemeral")
    settings = COSMOS_SETTINGS.format(port=server.port("gremlin"), key=server.key, serializer=serializer)
    (tmp_path / "remote-secure.yaml").write_text(settings)
    trust = ["keytool", "-importcert", "-noprompt", "-keystore", "trusted", "-storetype", "JKS"]
    subprocess.run([*trust, "-storepass", "trusted", "-file", server.certificate], cwd=tmp_path, check=True)

    def person(name):
        return f"g.V().hasLabel('person').has('firstName', '{name}')"

    def add(name, age):
        return f"g.addV('person').property('firstName', '{name}').property('age', {age}).property('pk', 'pk')"

    friends = ".outE('knows').inV().hasLabel('person')"
    session = [
        ("g.V().count()", ["0"]),
        (add("Thomas", 44), ["label:person,type:vertex,properties:[firstName:[[id:"]),
        *[(add(name, 39), [f"value:{name}]]"]) for name in ("Mary Kay", "Robin", "Ben", "Jack")],
        *[
            (f"{person(one)}.addE('knows').to({person(other)})", ["type:edge,inVLabel:person,outVLabel:person,inV:"])
            for one, other in [("Thomas", "Mary Kay"), ("Thomas", "Robin"), ("Robin", "Ben")]
        ],
        (person("Thomas") + ".property('age', 45)", ["value:45]]"]),
        ("g.V().hasLabel('person').has('age', gt(40)).values('firstName')", ["Thomas"]),
        (person("Thomas") + friends, ["value:Mary Kay", "value:Robin"]),
        (person("Thomas") + friends * 2, ["value:Ben"]),
        (person("Jack") + ".drop()", []),
        ("g.V().count()", ["4"]),
        ("g.E().drop()", []),
        ("g.V().drop()", []),
        ("g.V().count()", ["0"]),
    ]
    lines = [":remote connect tinkerpop.server remote-secure.yaml", ":remote console", *(line for line, _ in session)]
    trusting = ["-Djavax.net.ssl.trustStore=trusted", "-Djavax.net.ssl.trustStorePassword=trusted"]
    results, output = console(version, tmp_path, lines, *trusting)
    expected = [part for _, parts in session for part in parts]
    assert all(part in result for part, result in zip(expected, results[2:], strict=True)), output
