# Redis, the indexer and a second decoder, which joins under mutual TLS:
#
#   SHIP_URL=ws://node:8080 CHAIN_URL=http://node:8888 docker compose -f tools/packaging/compose.yaml up --build
name: windlass

x-windlass: &windlass
  build: {context: ../.., dockerfile: tools/packaging/Dockerfile}
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped

services:
  redis:
    image: redis:7
    command: redis-server --appendonly yes --maxmemory-policy noeviction
    volumes: ["redis:/data"]
    restart: unless-stopped

  certificates:
    <<: *windlass
    user: root
    cap_add: [CHOWN]
    restart: "no"
    entrypoint: [sh, -ec]
    command:
      - >-
        test -e /tls/ca.pem && exit;
        windlass-make-certs /tls indexer decoder; rm /tls/ca-key.pem; chown -R windlass /tls/indexer /tls/decoder
    volumes: ["tls:/tls"]

  indexer:
    <<: *windlass
    depends_on:
      redis: {condition: service_started}
      certificates: {condition: service_completed_successfully}
    environment:
      SHIP_URL: ${SHIP_URL:?the State History WebSocket of a node}
      CHAIN_URL: ${CHAIN_URL:?the chain API of a node}
    ports: ["127.0.0.1:9090:9090"]
    # /var/tmp stores a Leap node's initial state snapshot, which can be too large for a tmpfs.
    volumes: ["./compose-settings.yaml:/etc/windlass/windlass.yaml:ro", "tls:/tls:ro", "spool:/var/tmp"]

  decoder:
    <<: *windlass
    depends_on:
      certificates: {condition: service_completed_successfully}
    command: decoder --join indexer:7700
    environment:
      WINDLASS_TLS_CERT: /tls/decoder/cert.pem
      WINDLASS_TLS_KEY: /tls/decoder/key.pem
      WINDLASS_TLS_CA: /tls/decoder/ca.pem
    volumes: ["tls:/tls:ro", "spool:/var/tmp"]

volumes:
  redis:
  spool:
  tls:
