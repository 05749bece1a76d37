# A cluster to try on one machine: docker compose -f deploy/compose.yaml up --build
# Its ports are published on loopback only. Before you change that, set the three variables below and add TLS.
name: weir

x-weir: &weir
  build: {context: .., dockerfile: deploy/Dockerfile}
  depends_on:
    etcd: {condition: service_started}
    minio: {condition: service_healthy}
  restart: unless-stopped
  stop_grace_period: 30s
  mem_limit: 4g
  environment:
    WEIR_ETCD: http://etcd:2379
    WEIR_CLUSTER_SECRET: ${WEIR_CLUSTER_SECRET:-trial-cluster-secret}
    WEIR_INSECURE: "true"
    WEIR_HTTP: 0.0.0.0:8080
    AWS_ENDPOINT: http://minio:9000
    AWS_ALLOW_HTTP: "true"
    AWS_REGION: us-east-1
    AWS_ACCESS_KEY_ID: weir
    AWS_SECRET_ACCESS_KEY: &storage-key ${MINIO_ROOT_PASSWORD:-trial-storage-key}

configs:
  users:
    content: '[{"name": "admin", "role": "admin", "password": "${WEIR_PASSWORD:-trial-password}"}]'

services:
  coordinator:
    <<: *weir
    command: [coordinator, --warehouse=s3://warehouse, --listen=0.0.0.0:50051, --users=/etc/weir/users.json]
    configs: [{source: users, target: /etc/weir/users.json}]
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8080:8080"]

  worker:
    <<: *weir
    # A replica's host name resolves to its own address, which it then advertises.
    entrypoint: [sh, -c, 'exec weir worker --listen="$$HOSTNAME:50052"']
    deploy: {replicas: 2}

  etcd:
    image: gcr.io/etcd-development/etcd:v3.5.12
    entrypoint: [etcd]
    command: [--data-dir=/data, --listen-client-urls=http://0.0.0.0:2379, --advertise-client-urls=http://etcd:2379]
    restart: unless-stopped

  minio:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    # A folder at the top of the drive is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/warehouse && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: weir
      MINIO_ROOT_PASSWORD: *storage-key
    healthcheck: {test: [CMD, mc, ready, local], interval: 2s, retries: 30}
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["warehouse:/data"]
    restart: unless-stopped

volumes:
  warehouse:
