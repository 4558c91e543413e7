//! Gremlin Server with an in-memory TinkerGraph. It checks no password.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::frame::{Bench, Certificate, Launch, Role, Server};

const VERSION: &str = "3.8.1";

pub async fn start(bench: &Bench, indexes: &[&str], tls: Option<&Certificate>) -> Result<Server> {
    let folder = bench.peer_folder("gremlin-server")?;
    let dependency = |artifact| {
        format!(
            "<dependency><groupId>org.apache.tinkerpop</groupId><artifactId>{artifact}</artifactId><version>{VERSION}</version></dependency>"
        )
    };
    let dependencies = ["gremlin-server", "tinkergraph-gremlin"].map(dependency).concat();
    fs::create_dir_all(&folder)?;
    let project = "<modelVersion>4.0.0</modelVersion><groupId>peers</groupId><artifactId>gremlin</artifactId><version>1</version>";
    fs::write(
        folder.join("pom.xml"),
        format!("<project>{project}<dependencies>{dependencies}</dependencies></project>"),
    )?;
    bench.peer_file("gremlin-server", &format!("lib/gremlin-server-{VERSION}.jar"), |folder| {
        let mut install = Command::new("mvn");
        install.args(["-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=lib"]).current_dir(folder);
        install
    })?;
    let launch = |Launch { port, folder: own }: Launch| {
        fs::write(
            own.join("graph.properties"),
            "gremlin.graph=org.apache.tinkerpop.gremlin.tinkergraph.structure.TinkerGraph",
        )?;
        fs::write(
            own.join("start.groovy"),
            format!("{indexes:?}.each {{ graph.createIndex(it, Vertex.class) }}; [g: traversal().withEmbedded(graph)]"),
        )?;
        if let Some(tls) = tls {
            let mut convert = Command::new("openssl");
            convert.args(["pkcs12", "-export", "-passout=pass:bench", "-out=keys.p12", "-in"]).arg(&tls.key_and_chain);
            ensure!(convert.current_dir(own).status()?.success(), "{convert:?} failed");
        }
        fs::write(own.join("server.yaml"), settings(port, tls.is_some()))?;
        let mut command = Command::new("java");
        command.args(["-Xms4g", "-Xmx4g", "-XX:+UseParallelGC", "-cp"]).arg(folder.join("lib/*"));
        command.args(["org.apache.tinkerpop.gremlin.server.GremlinServer", "server.yaml"]).current_dir(own);
        Ok(command)
    };
    bench.start(&format!("Gremlin Server {VERSION}"), Role::Peer, launch).await
}

fn settings(port: u16, tls: bool) -> String {
    format!(
        "host: 127.0.0.1
port: {port}
evaluationTimeout: 0
maxContentLength: 10485760
ssl: {{ enabled: {tls}, keyStore: keys.p12, keyStoreType: PKCS12, keyStorePassword: bench }}
graphs: {{ graph: graph.properties }}
scriptEngines:
  gremlin-groovy:
    plugins:
      org.apache.tinkerpop.gremlin.server.jsr223.GremlinServerGremlinPlugin: {{}}
      org.apache.tinkerpop.gremlin.tinkergraph.jsr223.TinkerGraphGremlinPlugin: {{}}
      org.apache.tinkerpop.gremlin.jsr223.ScriptFileGremlinPlugin: {{ files: [start.groovy] }}
serializers:
  - className: org.apache.tinkerpop.gremlin.util.ser.GraphBinaryMessageSerializerV1
"
    )
}
