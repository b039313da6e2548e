# A small cluster on one machine: see docs/cluster.md.
# Nothing here asks who is calling, so every port is published on loopback only.
name: iterion

x-database-password: &database-password ${POSTGRES_PASSWORD:-temporal}

x-s3: &s3
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:-iterion}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:-iterion-on-loopback}
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ALLOW_HTTP: "true"

x-setup: &setup
  entrypoint: [/bin/sh, /setup.sh]
  restart: on-failure
  volumes: [./setup.sh:/setup.sh:ro]

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *database-password
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]
      interval: 2s
      retries: 60

  schema:
    <<: *setup
    image: &admin-tools temporalio/admin-tools:1.31.0
    command: [schema]
    environment:
      SQL_PASSWORD: *database-password
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *database-password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: config/dynamicconfig/iterion.yaml
    volumes: [./temporal.yaml:/etc/temporal/config/dynamicconfig/iterion.yaml:ro]
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 2s
      retries: 60
    depends_on:
      schema: {condition: service_completed_successfully}

  namespace:
    <<: *setup
    image: *admin-tools
    command: [namespace, default]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on:
      temporal: {condition: service_healthy}

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    depends_on:
      temporal: {condition: service_healthy}

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command:
      - server
      - -ip=s3
      - -ip.bind=0.0.0.0
      - -master.peers=none
      - -master.telemetry=false
      - -s3
    environment: *s3
    volumes: [s3:/data]
    ports: ["127.0.0.1:8333:8333"]

  bucket:
    <<: *setup
    build: &worker-image {context: .., dockerfile: docker/Dockerfile}  # it has curl
    command: [bucket]
    environment: *s3
    depends_on: [s3]

  worker:
    build: *worker-image
    restart: unless-stopped
    deploy: {replicas: 2}
    command: [worker, --grace=60, "--metrics-address=0.0.0.0:9464"]
    stop_grace_period: 75s
    env_file:
      - {path: .env, required: false}  # provider keys, and whatever else the bots need
    environment:
      <<: *s3
      TEMPORAL_ADDRESS: temporal:7233
      ITERION_UI_URL: http://127.0.0.1:8233
      ITERION_BLOBS: s3://iterion/blobs
    volumes: [workspace:/workspace]
    expose: ["9464"]
    depends_on:
      namespace: {condition: service_completed_successfully}
      bucket: {condition: service_completed_successfully}

volumes:
  postgres:
  s3:
  workspace:
