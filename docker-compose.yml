# convoke and Jaeger; with `--profile cluster`, also PostgreSQL, NATS and workers. See docs/reference/docker.md.
name: convoke

x-convoke: &convoke
  image: ${CONVOKE_IMAGE:-convoke}
  pull_policy: never
  init: true
  restart: unless-stopped
  # The 20 seconds of CONVOKE_GRACE, and time to send the last replies and spans.
  stop_grace_period: 40s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  extra_hosts: ["host.docker.internal:host-gateway"]
  env_file:
    - path: .env
      required: false
  environment:
    CONVOKE_TOKEN: ${CONVOKE_TOKEN:-}
    CONVOKE_GRACE: 20s
    CONVOKE_MODEL: ${CONVOKE_MODEL:-}
    CONVOKE_TRACE_URL: ${CONVOKE_TRACE_URL:-http://localhost:${JAEGER_PORT:-16686}}
    OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    # What .env may say of these is meant for a convoke outside the containers.
    CONVOKE_CONFIG: /etc/convoke/convoke.toml
    CONVOKE_LOOM: /data/loom.db
    CONVOKE_NATS: ""

x-config: &config ${CONVOKE_CONFIG_DIR:-./docker/config}:/etc/convoke:ro

x-cluster-member: &cluster-member
  <<: *convoke
  profiles: [cluster]
  depends_on:
    jaeger: { condition: service_started }
    postgres: { condition: service_healthy }
    nats: { condition: service_healthy }

services:
  convoke:
    <<: *convoke
    build:
      context: .
      args: [RUST_IMAGE, RUNTIME_IMAGE]
    ports: ["127.0.0.1:${CONVOKE_PORT:-7420}:7420"]
    volumes: [*config, "data:/data"]
    depends_on: [jaeger]

  jaeger:
    image: ${JAEGER_IMAGE:-cr.jaegertracing.io/jaegertracing/jaeger:2.23.0}
    restart: unless-stopped
    ports:
      - 127.0.0.1:${JAEGER_PORT:-16686}:16686
      - 127.0.0.1:${OTLP_PORT:-4318}:4318

  # A second service, whose loom is PostgreSQL and whose work is done by the workers. It has the first one's token.
  cluster:
    <<: *cluster-member
    ports: ["127.0.0.1:${CLUSTER_PORT:-7421}:7420"]
    volumes: [*config, "data:/data", "passwords:/run/cluster:ro"]

  worker:
    <<: *cluster-member
    command: [worker]
    # The image's check is of the HTTP service.
    healthcheck: { disable: true }
    volumes: [*config, "passwords:/run/cluster:ro"]

  passwords:
    profiles: [cluster]
    image: ${CONVOKE_IMAGE:-convoke}
    pull_policy: never
    entrypoint: [convoke-cluster-passwords]
    healthcheck: { disable: true }
    network_mode: none
    volumes: ["passwords:/run/cluster"]

  postgres:
    profiles: [cluster]
    image: ${POSTGRES_IMAGE:-postgres:17.11-alpine}
    restart: unless-stopped
    environment:
      POSTGRES_USER: convoke
      POSTGRES_PASSWORD_FILE: /run/cluster/postgres-password
    healthcheck:
      # By TCP, since the server that first fills the volume listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=convoke]
      interval: 2s
      start_period: 5m
    volumes: ["postgres:/var/lib/postgresql/data", "passwords:/run/cluster:ro"]
    depends_on:
      passwords: { condition: service_completed_successfully }

  nats:
    profiles: [cluster]
    image: ${NATS_IMAGE:-nats:2.14.7-alpine}
    restart: unless-stopped
    command: [--config, /run/cluster/nats.conf, --jetstream, --store_dir, /data, --http_port, "8222"]
    healthcheck:
      test: [CMD, wget, -q, -O, "-", "http://127.0.0.1:8222/healthz"]
      interval: 2s
      start_period: 5m
    volumes: ["nats:/data", "passwords:/run/cluster:ro"]
    depends_on:
      passwords: { condition: service_completed_successfully }

volumes:
  data:
  passwords:
  postgres:
  nats:
