# Settings for windlass. docs/configuration.md describes every key.
# ship.url and redis.url are required, and a new index needs chain.url unless start.from is first.
# A commented value is the default, unless it is marked as an example.
# ${NAME} in a value is replaced from the environment. Check a file with: windlass validate FILE

ship:
  # The node's State History socket: ws://, wss:// or unix:///path. A list of URLs enables failover.
  url: ws://127.0.0.1:8080
  # timeoutMs: 10000

chain:
  # The chain API. It supplies the ABIs of an index that does not begin with the initial state snapshot.
  url: http://127.0.0.1:8888
  # id: aca376f206b8fc25a6ed44dbdc66547c36c6c33e3a119ffbeaef943642f0e906  # Example. Rejects a node of another chain.
  # environmentId: testnet-2  # Example. Change it when a test chain is reset.

redis:
  # redis://, rediss:// or unix:///path. The URL must not contain a literal password.
  url: redis://127.0.0.1:6379/0
  # password: ${REDIS_PASSWORD}  # Example.
  # keyPrefix: ""
  # timeoutMs: 10000

start:
  # Where a new index begins: head, first or a block number. An existing index resumes from its checkpoint.
  from: head

stop:
  # after: 1000000  # Example. Exits with 0 once this block is committed.

# Publish only irreversible blocks, or stay a number of blocks behind the head.
# irreversibleOnly: false
# confirmations: 0

# For an account whose ABI is not known: rpc-current fetches it from chain.url, and fail stops the indexer.
# abiFallback: rpc-current

publish:
  # Everything is published unless contracts or include is set.
  # contracts: [eosio.token, "atomic*"]  # Example.
  # include: [{contract: eosio, action: [newaccount, setabi]}]  # Example.
  # exclude: [{contract: eosio, action: onblock}]  # Example.
  # nativeTables: [permission, permission_link]  # Example. Also all or none.
  # notifications: true
  # blockEvents: false

stream:
  # msgpack is faster, but parser2's client cannot read it.
  # format: json
  # typed or wharfkit. If unset, a new index uses typed and an existing index keeps its format (wharfkit if 0.1.0
  # created it). A value that differs from the index's format is an error. Taking over a parser2 index requires this
  # setting: wharfkit up to parser2 1.8, otherwise typed.
  # numberFormat: typed  # Example.

workerPool:
  # maxThreads: 2

# Indexing pauses when consumers leave highWater events or maxBytes unread.
backpressure:
  # enabled: true
  # highWater: 100000
  # lowWater: 50000
  # maxBytes: 536870912
  # pollMs: 200

# Trimming removes only the entries that every consumer group has acknowledged.
xtrim:
  # enabled: true
  # intervalMs: 60000
  # keepEvents: 0

reconnect:
  # maxAttempts: 10
  # backoffSeconds: [1, 2, 5, 15, 60]

# A standby takes over this long after the active indexer has crashed.
lease:
  # ttlMs: 5000

logger:
  # level: info
  # pretty: true  # Example. The default is human-readable lines on a terminal, and JSON otherwise.
  # progressSeconds: 10
  # liveThresholdBlocks: 60  # Example. Logs each event while at most this far behind the head.

# Each enabled port serves the status page, /health and /metrics.
http:
  # host: 127.0.0.1
health:
  # enabled: false
  # port: 9090
  # lagThresholdSeconds: 30
metrics:
  # enabled: false
  # port: 9100

# Lets other processes decode, inspect and scale. A non-loopback address requires all three TLS files.
cluster:
  # listen: 127.0.0.1:4242  # Example.
  tls:
    # cert: /etc/windlass/indexer.pem  # Example.
    # key: /etc/windlass/indexer.key  # Example.
    # ca: /etc/windlass/ca.pem  # Example.

# The WebSocket API of `windlass serve`. A non-loopback address requires tokens, and TLS here or in a proxy.
api:
  # listen: 127.0.0.1:9080
  # tokens: ["${API_TOKEN}"]  # Example.
  tls:
    # cert: /etc/windlass/api.pem  # Example.
    # key: /etc/windlass/api.key  # Example.
  # behindTlsProxy: false
  # allowedOrigins: [https://app.example.com]  # Example.
  # maxConnections: 4096
  # timeoutMs: 30000

# noSignalHandlers: false
