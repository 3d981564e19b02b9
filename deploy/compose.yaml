# One gateway on SQLite, at 127.0.0.1:8400:
#   docker compose -f deploy/compose.yaml up
# Two replicas on PostgreSQL behind nginx, at 127.0.0.1:8401:
#   POSTGRES_PASSWORD=... docker compose -f deploy/compose.yaml --profile postgres up balancer
name: context-gateway

x-environment: &environment
  # With no value, these come from your shell.
  CONTEXT_GATEWAY_UPSTREAM:
  CONTEXT_GATEWAY_MODE:
  CONTEXT_GATEWAY_ADMIN_TOKEN:

x-gateway: &gateway
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  # Longer than `timeouts.drain`, so that open streams finish and the log is flushed.
  stop_grace_period: 75s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  gateway:
    <<: *gateway
    environment: *environment
    ports: ["127.0.0.1:8400:8400"]
    volumes: ["data:/data"]

  replica:
    <<: *gateway
    profiles: [postgres]
    deploy:
      replicas: 2
    environment:
      <<: *environment
      CONTEXT_GATEWAY_DB: postgresql://gateway@postgres/gateway
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
    depends_on:
      postgres:
        condition: service_healthy

  balancer:
    image: nginx:stable-alpine
    profiles: [postgres]
    restart: unless-stopped
    stop_grace_period: 75s
    ports: ["127.0.0.1:8401:80"]
    volumes:
      - ./nginx/compose.conf:/etc/nginx/conf.d/default.conf:ro
      - ./nginx/context-gateway.conf:/etc/nginx/snippets/context-gateway.conf:ro
    depends_on:
      replica:
        condition: service_healthy
        restart: true # nginx looks the replicas up once, as it starts

  postgres:
    image: pgvector/pgvector:pg18
    profiles: [postgres]
    restart: unless-stopped
    environment:
      POSTGRES_USER: gateway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-} # PostgreSQL refuses to start without one
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, gateway]
      interval: 3s
      retries: 20
    volumes: ["postgres:/var/lib/postgresql"]

volumes:
  data:
  postgres:
