# No one is told of anything until a receiver below has a destination: uncomment one, and fill it in.
route:
  receiver: ticket
  # A group for each alarm. In a shared one, another alarm's recovery would close an acknowledged one's incident.
  group_by: [job, namespace, model, model_version, kind, rule]
  group_wait: 5m
  group_interval: 30m
  repeat_interval: 24h
  routes:
    - matchers: [alertname="ScorewatchAlarmAcknowledged"]
      receiver: nobody
  # One team's alerts: copy this for each. With `continue`, the general receivers below get them too.
    - matchers: [team="risk"]
      receiver: risk-ticket
      continue: true
      routes:
        - matchers: [severity="critical"]
          receiver: risk-page
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
          routes:
            - matchers: [alertname="ScorewatchFurtherFall"]
              group_by: [job, namespace, model, model_version, kind, rule, alertname, number]
  # A group of its own, or a pager would take it for the incident that is already open.
    - matchers: [alertname="ScorewatchFurtherFall", severity="critical"]
      receiver: page
      group_by: [job, namespace, model, model_version, kind, rule, alertname, number]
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
  # The rest. An alert that a team's route took would not fall back to the top.
    - receiver: ticket

inhibit_rules:
  # An acknowledged alarm goes on firing, and tells no one.
  - source_matchers: [alertname="ScorewatchAlarmAcknowledged"]
    target_matchers: [alertname!="ScorewatchAlarmAcknowledged"]
    equal: [job, namespace, model, model_version, kind, rule]
  # A cause hides its effect.
  - source_matchers: [alertname="ScorewatchDown"]
    target_matchers: [alertname="ScorewatchNotScraped"]
  - source_matchers: [alertname="ScorewatchPredictionsStalled"]
    target_matchers: [alertname="ScorewatchLabelsStalled"]
    equal: [job, model]
  - source_matchers: [alertname="ScorewatchMostEventsRefused"]
    target_matchers: [alertname="ScorewatchEventsRefused"]
    equal: [job, model, event]

receivers:
  - name: nobody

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
    #     # Chat services read these marks in a model's name as a link, a mention or markup.
    #     title: "scorewatch: {{ .Status }}"
    #     fallback: "scorewatch: {{ .Status }}"
    #     text: "{{ range .Alerts }}{{ .Status }}: {{ .Annotations.summary | reReplaceAll \"[][<>@*~`|#]\" \" \" }}\n{{ end }}"

  # They take the same destinations as the two above.
  - name: risk-page
  - name: risk-ticket

  # For a service that pages when these calls stop.
  - name: heartbeat
    # webhook_configs:
    #   - url: https://example.com/heartbeat
    #     send_resolved: false
