# A parser2 settings file, with every key that parser2 supports. windlass starts a new index from it unchanged.
# To take over parser2's index, add the number format of the version that wrote it. parser2 ignores this key.
#   stream: {numberFormat: wharfkit}  # parser2 up to 1.8
#   stream: {numberFormat: typed}     # parser2 from 1.9
ship:
  url: ws://${NODE_HOST}:8080
  timeoutMs: 15000
chain:
  url: http://${NODE_HOST}:8888
  id: aca376f206b8fc25a6ed44dbdc66547c36c6c33e3a119ffbeaef943642f0e906
redis:
  url: redis://127.0.0.1:6379/1
  password: ${REDIS_PASSWORD}
  keyPrefix: ""
workerPool:
  maxThreads: 4
abiFallback: rpc-current
deserializer: wharfkit
irreversibleOnly: false
noSignalHandlers: false
start:
  from: first
publish:
  contracts:
    - eosio
    - eosio.token
xtrim:
  enabled: true
  intervalMs: 30000
backpressure:
  enabled: true
  highWater: 200000
  lowWater: 100000
  pollMs: 250
reconnect:
  maxAttempts: 20
  backoffSeconds: [1, 2, 5, 10, 30]
logger:
  level: info
  pretty: false
  progressSeconds: 60
  liveThresholdBlocks: 60
health:
  enabled: true
  port: 8081
  lagThresholdSeconds: 60
metrics:
  enabled: true
  port: 9090
