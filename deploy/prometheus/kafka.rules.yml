# A single server has none of these series, and these rules then do nothing.
groups:
  - name: scorewatch-kafka
    rules:
      # With `min`, one server that cannot see a shard is enough: it answers queries too.
      - alert: ScorewatchShardStale
        expr: count without (shard) (min without (instance, pod) (scorewatch_shard_up) == 0)
        for: 5m
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: 'Shards with stale or missing counts for over 5 minutes: {{ $value }}. No alarm can start or end meanwhile.'
          runbook: docs/runbook.md#scorewatchshardstale

      - alert: ScorewatchKafkaMessagesLost
        expr: sum without (shard) (max without (instance, pod) (increase(scorewatch_shard_lost_messages_total[1h]))) > 0
        labels:
          severity: warning
        annotations:
          summary: 'In the last hour, Kafka deleted about {{ printf "%.0f" $value }} messages before a worker read them.'
          runbook: docs/runbook.md#scorewatchkafkamessageslost

      - alert: ScorewatchDeadLetters
        expr: max without (instance, pod) (increase(scorewatch_dead_letters_total[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: 'About {{ printf "%.0f" $value }} messages went to the dead-letter topic in the last hour.'
          runbook: docs/runbook.md#scorewatchdeadletters
