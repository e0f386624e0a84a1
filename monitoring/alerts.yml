# Prometheus alert rules for instances that are scraped as the job "streamrec".
# docs/guides/monitoring.md says what each means. None fires on a quiet night, or on a standby.
groups:
  - name: streamrec
    rules:
      - alert: StreamrecDown
        expr: up{job="streamrec"} == 0 or absent(up{job="streamrec"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "An instance does not answer Prometheus."

      - alert: StreamrecKafkaAway
        expr: streamrec_state{state="kafka_away"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Kafka cannot be reached, so nothing is learned or published."

      - alert: StreamrecStuck
        expr: sum without (state) (streamrec_state{state=~"frozen|blocked"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The main loop is frozen, or records wait and nothing is committed."

      - alert: StreamrecNotReady
        expr: streamrec_state{state="ready"} == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "An instance has not been ready for half an hour."

      - alert: StreamrecFallingBehind
        expr: streamrec_lag > 100000 and deriv(streamrec_lag[10m]) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The lag is large and does not shrink. Add workers."

      - alert: StreamrecNoEvents
        expr: streamrec_event_age_seconds > 12 * 3600
        labels: {severity: warning}
        annotations:
          summary: "No interaction has been learned for twelve hours."

      - alert: StreamrecDeadLetters
        expr: |
          sum without (reason) (rate(streamrec_dead_letters_total[10m]))
            > 0.01 * rate(streamrec_events_total[10m])
          and sum without (reason) (increase(streamrec_dead_letters_total[10m])) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "More than one record in a hundred is rejected."

      - alert: StreamrecEventsLost
        expr: streamrec_expired_total > 0 unless streamrec_expired_total == streamrec_expired_total offset 1h
        labels: {severity: warning}
        annotations:
          summary: "Retention removed records before they were read."

      - alert: StreamrecCatalogShrank
        expr: streamrec_catalog_entries < 0.5 * max_over_time(streamrec_catalog_entries[1h])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The catalog has lost more than half of its entries within an hour."

      # No checkpoint is saved while nothing changes, so its age counts only beside the last event's.
      - alert: StreamrecCheckpointOld
        expr: |
          streamrec_checkpoint_age_seconds > streamrec_event_age_seconds + 900
            and streamrec_kafka_reachable == 1
          or increase(streamrec_checkpoint_failures_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "What is learned is not being saved. Check the disk."

      - alert: StreamrecBackupFailing
        expr: streamrec_backup_failing == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Checkpoints do not reach the backup store, and neither do erasures."

      - alert: StreamrecHttpErrors
        expr: |
          rate(streamrec_http_errors_total{route=~".*/(recommendations|rank)"}[5m])
            > 0.01 * sum without (code) (rate(streamrec_http_requests_total[5m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "More than one request for a list in a hundred fails."

      - alert: StreamrecHttpSlow
        expr: |
          histogram_quantile(0.99,
            rate(streamrec_http_request_duration_seconds_bucket{route=~".*/(recommendations|rank)"}[5m])
          ) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than one list in a hundred takes over 100 ms."

      - alert: StreamrecShardUnreachable
        expr: rate(streamrec_forwarded_total{outcome="failed"}[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Another shard does not answer, so its users get a guest's list."

      - alert: StreamrecUpdatesBehind
        expr: streamrec_updates_backlog > 10000 and delta(streamrec_updates_backlog[10m]) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The other shards' updates come faster than this instance applies them."

      - alert: StreamrecSplitOff
        expr: streamrec_experiment_split_off == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The experiment's users do not fit its shares, so its result cannot be trusted."
