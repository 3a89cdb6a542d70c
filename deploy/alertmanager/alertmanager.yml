# No one is told of anything until a receiver below has a destination: uncomment one, and fill it in.
route:
  receiver: ticket
  group_by: [job, model]
  group_wait: 5m
  group_interval: 30m
  repeat_interval: 24h
  routes:
  # A group of its own, or a pager would take it for the incident that is already open.
    - matchers: [alertname="ScorewatchFurtherFall", severity="critical"]
      receiver: page
      group_by: [job, model, alertname, number]
      group_wait: 10s
      group_interval: 1m
      repeat_interval: 4h
    - matchers: [severity="critical"]
      receiver: page
      group_wait: 10s
      group_interval: 1m
      repeat_interval: 4h
    - matchers: [alertname="ScorewatchHeartbeat"]
      receiver: heartbeat
      group_wait: 0s
      group_interval: 1m
      repeat_interval: 1m

# A cause hides its effect.
inhibit_rules:
  - source_matchers: [alertname="ScorewatchDown"]
    target_matchers: [alertname="ScorewatchNotScraped"]
  - source_matchers: [alertname="ScorewatchPredictionsStalled"]
    target_matchers: [alertname="ScorewatchLabelsStalled"]
    equal: [job, model]
  - source_matchers: [alertname="ScorewatchMostEventsRefused"]
    target_matchers: [alertname="ScorewatchEventsRefused"]
    equal: [job, model, event]

receivers:
  - name: page
    # webhook_configs:
    #   - url: https://example.com/page
    # pagerduty_configs:
    #   - routing_key: YOUR_INTEGRATION_KEY
    #     description: "{{ (index .Alerts 0).Annotations.summary }}"

  - name: ticket
    # webhook_configs:
    #   - url: https://example.com/ticket
    # slack_configs:
    #   - api_url: https://example.com/your-slack-webhook
    #     send_resolved: true
    #     # Slack reads angle brackets in a model's name as a link or a mention.
    #     title: "scorewatch: {{ .Status }}"
    #     fallback: "scorewatch: {{ .Status }}"
    #     text: "{{ range .Alerts }}{{ .Status }}: {{ .Annotations.summary | reReplaceAll \"[<>]\" \" \" }}\n{{ end }}"

  # For a service that pages when these calls stop.
  - name: heartbeat
    # webhook_configs:
    #   - url: https://example.com/heartbeat
    #     send_resolved: false
