groups:
  - name: scorewatch-heartbeat
    rules:
      - alert: ScorewatchHeartbeat
        expr: vector(1)
        labels:
          severity: none
        annotations:
          summary: Always firing. When it stops, Prometheus or Alertmanager is down and no page can be trusted.
          runbook: docs/runbook.md#scorewatchheartbeat
