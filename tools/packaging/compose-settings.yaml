# The indexer's settings in compose.yaml.
ship:
  url: ${SHIP_URL}
chain:
  url: ${CHAIN_URL}
redis:
  url: redis://redis:6379
http:
  host: 0.0.0.0
health:
  enabled: true
  port: 9090
cluster:
  listen: 0.0.0.0:7700
  tls:
    cert: /tls/indexer/cert.pem
    key: /tls/indexer/key.pem
    ca: /tls/indexer/ca.pem
