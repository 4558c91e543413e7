#!/usr/bin/env bash
# Runs Cassandra 5.0 on loopback from its Maven jars, with the settings of its cassandra_latest.yaml. It needs Java 17.
#   cassandra.sh install FOLDER
#   cassandra.sh run FOLDER DATA PORT STORAGE_PORT periodic|batch [AUTHENTICATOR]
# If CASSANDRA_PEM names a file with a private key and its certificate, clients must use TLS.
set -euo pipefail
folder=$2

if [ "$1" = install ]; then
    mkdir -p "$folder" && cd "$folder"
    cat >pom.xml <<END
<project><modelVersion>4.0.0</modelVersion><groupId>peer</groupId><artifactId>peer</artifactId><version>1</version>
<dependencies><dependency>
<groupId>org.apache.cassandra</groupId><artifactId>cassandra-all</artifactId><version>5.0.9</version>
</dependency></dependencies></project>
END
    exec mvn --batch-mode --quiet dependency:copy-dependencies -DoutputDirectory=lib
fi

data=$(realpath --canonicalize-missing "$3")
mkdir -p "$data/conf"
cat >"$data/conf/cassandra.yaml" <<END
listen_address: 127.0.0.1
rpc_address: 127.0.0.1
native_transport_port: $4
storage_port: $5
seed_provider: [{class_name: org.apache.cassandra.locator.SimpleSeedProvider, parameters: [{seeds: "127.0.0.1:$5"}]}]
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
num_tokens: 1
authenticator: ${7:-AllowAllAuthenticator}
auto_snapshot: false
materialized_views_enabled: true
storage_compatibility_mode: NONE
paxos_variant: v2
sstable: {selected_format: bti}
memtable: {configurations: {default: {class_name: TrieMemtable}}}
memtable_allocation_type: offheap_objects
write_request_timeout: 20s
read_request_timeout: 120s
range_request_timeout: 120s
native_transport_timeout: 120s
cas_contention_timeout: 20s
commitlog_sync: $6
END
[ "$6" = batch ] || echo "commitlog_sync_period: 10000ms" >>"$data/conf/cassandra.yaml"
[ -z "${CASSANDRA_PEM:-}" ] || cat >>"$data/conf/cassandra.yaml" <<END
client_encryption_options:
  enabled: true
  keystore: $CASSANDRA_PEM
  truststore: $CASSANDRA_PEM
  ssl_context_factory: {class_name: org.apache.cassandra.security.PEMBasedSslContextFactory}
END
echo '<configuration><root level="OFF"/></configuration>' >"$data/conf/logback.xml"

flags=(-Xms2g -Xmx2g -XX:+UseParallelGC -Djdk.attach.allowAttachSelf=true -Dio.netty.tryReflectionSetAccessible=true)
for package in java.base/{jdk.internal.{misc,ref,util},sun.nio.ch,java.lang.ref} java.rmi/sun.rmi.{registry,server} \
    java.management.rmi/com.sun.jmx.remote.internal.rmi java.sql/java.sql jdk.unsupported/sun.misc; do
    flags+=(--add-exports "$package=ALL-UNNAMED")
done
for package in java.base/{java.{io,nio,math,lang{,.module,.reflect},util{,.concurrent{,.atomic}}},sun.nio.ch} \
    java.base/jdk.internal.{loader,ref,reflect,math,module,util.jar} jdk.management/com.sun.management.internal; do
    flags+=(--add-opens "$package=ALL-UNNAMED")
done
exec java "${flags[@]}" -javaagent:"$(echo "$folder"/lib/jamm-*.jar)" -classpath "$data/conf:$folder/lib/*" \
    -Dcassandra-foreground=yes -Dcassandra.config="file://$data/conf/cassandra.yaml" -Dcassandra.storagedir="$data" \
    -Dcassandra.skip_wait_for_gossip_to_settle=0 -Dcassandra.superuser_setup_delay_ms=0 -Dcassandra.ring_delay_ms=0 \
    org.apache.cassandra.service.CassandraDaemon
