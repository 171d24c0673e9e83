# The service, PostgreSQL and Redis on one machine. docs/deployment.md says how to write .env.
name: quota-ledger

services:
  ledger:
    build: ..
    command: [serve, --host, 0.0.0.0, --policy, /etc/quota-ledger/quota.toml]
    env_file: .env
    environment:
      QUOTA_LEDGER_DATABASE_URL: postgresql://ledger@postgres/ledger
      # Apart from the URL, so that it may have any character.
      PGPASSWORD: ${POSTGRES_PASSWORD:?put a password in .env}
      QUOTA_LEDGER_REDIS_URL: redis://redis
      # Without one, the first start would print a key into the container's log.
      QUOTA_LEDGER_ADMIN_KEY: ${QUOTA_LEDGER_ADMIN_KEY:?put a key of 32 characters or more in .env}
    configs:
      - source: policy
        target: /etc/quota-ledger/quota.toml
    volumes:
      - backups:/backups
    ports:
      - 127.0.0.1:8400:8400 # plain HTTP, for a proxy on this machine to put TLS on
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_started }
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:17 # the Dockerfile's POSTGRES_MAJOR
    command: [postgres, -c, shared_buffers=256MB, -c, max_wal_size=2GB, -c, jit=off]
    environment:
      POSTGRES_USER: ledger
      POSTGRES_DB: ledger
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a password in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while the image makes the database, a passing server answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ledger]
      interval: 2s
      retries: 60
    shm_size: 256mb
    stop_grace_period: 60s
    restart: unless-stopped

  redis:
    image: redis:7
    # It holds no budget, so nothing goes to disk. When it is full, the limits nearest their end go first.
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, volatile-ttl]
    restart: unless-stopped

configs:
  policy:
    file: ${POLICY_FILE:-../examples/quota.toml}

volumes:
  postgres:
  backups:
