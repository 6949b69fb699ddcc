# The portal on PostgreSQL and Redis, for Kubernetes clusters or virtual GPUs. See docs/guides/install.md.
name: gpuportal

x-portal: &portal
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped
  env_file: .env
  environment:
    DATABASE_URL: postgres://gpuportal:${POSTGRES_PASSWORD:?Set it in deploy/.env}@postgres:5432/gpuportal
    REDIS_URL: redis://redis:6379/0
    # Docker keeps both volumes on one disk.
    GPUPORTAL_DATABASE_DISK: /var/lib/gpuportal
  volumes: [data:/var/lib/gpuportal]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}

services:
  migrate:
    <<: *portal
    command: [manage, migrate, --no-input]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
  web:
    <<: *portal
    command: [serve, web, --bind, "0.0.0.0:8000"]
    ports: ["127.0.0.1:8000:8000"]
  dispatcher:
    <<: *portal
    command: [serve, dispatcher]
  worker:
    <<: *portal
    command: [serve, worker]
  beat:
    <<: *portal
    command: [serve, beat]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: gpuportal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, since its first start runs a passing server that has only a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, gpuportal]
      interval: 2s
      retries: 60
  redis:
    image: redis:7
    restart: unless-stopped
    # The database is the only truth, so the broker keeps nothing.
    command: [redis-server, --save, ""]

volumes:
  data:
  postgres:
