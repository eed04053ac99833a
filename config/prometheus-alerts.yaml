# Alert rules for Prometheus. They expect the indexers to be scraped as the job "windlass".
groups:
  - name: windlass
    rules:
      - alert: WindlassDown
        expr: up{job="windlass"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} does not respond. "windlass journal" shows why it stopped.'

      - alert: WindlassStalled
        expr: increase(parser2_blocks_processed_total[5m]) == 0 and parser2_standby == 0 and parser2_paused == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} is not committing blocks. "windlass status" shows its state and error code.'

      # With irreversibleOnly or confirmations, add their delay to the threshold.
      - alert: WindlassLagging
        expr: parser2_indexing_lag_seconds > 60 and parser2_standby == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} is {{ $value | humanizeDuration }} behind the chain.'

      - alert: WindlassPaused
        expr: rate(parser2_backpressure_pause_seconds_total[5m]) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} is paused by backpressure. "windlass status" names the subscription.'

      - alert: WindlassNoDecoders
        expr: parser2_decoders == 0 and parser2_standby == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} has no decoder. Start a decoder node, or run "windlass scale".'

      - alert: WindlassReconnecting
        expr: increase(parser2_reconnects_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} reconnects repeatedly to its node or Redis. The log shows each cause.'

      - alert: WindlassDecodeErrors
        expr: rate(parser2_decode_errors_total[15m]) > 0.05 * rate(parser2_payloads_decoded_total[15m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} publishes over 5% of its payloads undecoded. Each has a decode_error.'
