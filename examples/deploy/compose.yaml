# docs/deploying.md says what goes into .env, desk/ and secrets/.
x-desk: &desk
  build: { context: ../.., dockerfile: examples/deploy/Dockerfile }
  env_file: .env
  environment:
    DATABASE_URL: postgresql://desk:${POSTGRES_PASSWORD}@postgres/desk
    REDIS_URL: redis://redis:6379/0
    AGENTDESK_SIGNING_KEY_FILE: /run/secrets/signing_key
    AGENTDESK_LOG: json
    FORWARDED_ALLOW_IPS: "*"   # only the proxy can reach it
  volumes: ["./desk:/home/desk"]
  secrets: [signing_key]
  stop_grace_period: 15m   # more than your longest timeout_s; an idle desk stops at once
  restart: unless-stopped
  init: true
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }

services:
  web: *desk
  worker:
    <<: *desk
    command: [agentdesk, worker]
    deploy: { replicas: 2 }
  proxy:
    image: nginx:stable
    ports: ["443:443"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro", "./secrets/tls:/etc/tls:ro"]
    depends_on:
      web: { condition: service_started, restart: true }   # nginx looks its address up once
    restart: unless-stopped
  postgres:
    image: postgres:17
    environment: { POSTGRES_USER: desk, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD}" }
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck: { test: "pg_isready -h 127.0.0.1 -U desk", interval: 2s, retries: 30 }
    restart: unless-stopped
  redis:
    image: redis:7
    command: [redis-server, --save, ""]
    restart: unless-stopped

secrets:
  signing_key: { file: secrets/signing_key.pem }
volumes:
  data:
