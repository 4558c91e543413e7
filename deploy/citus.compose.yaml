# Two gateways on a Citus cluster; see docs/scaling.md.
#   POSTGRES_PASSWORD=$(openssl rand -hex 16) ORRERY_KEY=$(openssl rand -base64 64 | tr -d '\n') \
#       docker compose -f deploy/citus.compose.yaml up
name: orrery

x-postgres: &postgres
  image: citusdata/citus:13.2
  command: [postgres, -c, wal_level=logical, -c, max_connections=300, -c, citus.enable_statistics_collection=off]
  environment:
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    # The servers sign in to each other with it.
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
  healthcheck:
    test: [CMD, pg_isready, -h, 127.0.0.1]
    interval: 2s

x-gateway: &gateway
  build: {context: .., target: server}
  environment:
    ORRERY_ENGINE: postgres://postgres@coordinator/postgres?sslmode=disable&shards=32
    ORRERY_KEY: ${ORRERY_KEY:?}
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
  depends_on:
    join: {condition: service_completed_successfully}
  restart: unless-stopped

services:
  coordinator: {<<: *postgres, volumes: ["coordinator:/var/lib/postgresql/data"]}
  worker1: {<<: *postgres, volumes: ["worker1:/var/lib/postgresql/data"]}
  worker2: {<<: *postgres, volumes: ["worker2:/var/lib/postgresql/data"]}
  join:
    image: citusdata/citus:13.2
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
    command:
      - psql
      - --host=coordinator
      - --username=postgres
      - --set=ON_ERROR_STOP=1
      - --command=SELECT citus_set_coordinator_host('coordinator', 5432)
      - --command=SELECT citus_add_node('worker1', 5432), citus_add_node('worker2', 5432)
    depends_on:
      coordinator: {condition: service_healthy}
      worker1: {condition: service_healthy}
      worker2: {condition: service_healthy}
  gateway1: {<<: *gateway, ports: ["127.0.0.1:8081:8081", "127.0.0.1:10255:10255"]}
  gateway2: {<<: *gateway, ports: ["127.0.0.1:8082:8081", "127.0.0.1:10256:10255"]}

volumes:
  coordinator:
  worker1:
  worker2:
