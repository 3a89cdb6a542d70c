# The server and its feed of events. An alert that pages keeps firing for 10 minutes, so that if its series
# vanishes with the server, ScorewatchDown has paged before it ends.
groups:
  - name: scorewatch-server
    rules:
      - alert: ScorewatchDown
        expr: job:scorewatch_up:max == 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: 'scorewatch ({{ $labels.job }}) has not answered a scrape for over 3 minutes. No model is being watched.'
          runbook: docs/runbook.md#scorewatchdown

      - alert: ScorewatchNotScraped
        expr: absent(up{job=~"scorewatch.*"})
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: 'Prometheus has had no scorewatch target for over 10 minutes. No model is being watched.'
          runbook: docs/runbook.md#scorewatchnotscraped

      - alert: ScorewatchStorageFailing
        expr: sum without (instance, pod) (increase(scorewatch_storage_failures_total[5m])) > 0
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: 'About {{ printf "%.0f" $value }} writes to the store failed in 5 minutes. The disk may be full.'
          runbook: docs/runbook.md#scorewatchstoragefailing

      - alert: ScorewatchNotificationsRefused
        expr: sum without (instance, pod) (increase(scorewatch_notifications_refused_total[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: 'The receiver {{ printf "%q" $labels.receiver }} refused a notification in the last hour, so no one got it there.'
          runbook: docs/runbook.md#scorewatchnotificationsrefused

      - alert: ScorewatchRequestsTurnedAway
        expr: |
          sum without (instance, pod, status) (rate(scorewatch_ingest_requests_total{status=~"429|503"}[5m]))
          / sum without (instance, pod, status) (rate(scorewatch_ingest_requests_total[5m])) > 0.1
        for: 10m
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: '{{ humanizePercentage $value }} of requests with events get 429 or 503. Clients drop events once their queues fill.'
          runbook: docs/runbook.md#scorewatchrequeststurnedaway

      # Not 413, which the client mends by halving the batch, nor 422, whose events are counted as refused.
      - alert: ScorewatchBadRequests
        expr: sum without (instance, pod) (increase(scorewatch_ingest_requests_total{status=~"400|401|403|405"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: 'About {{ printf "%.0f" $value }} requests with events got {{ $labels.status }} in 15 minutes, and their events were not stored.'
          runbook: docs/runbook.md#scorewatchbadrequests

      - alert: ScorewatchIngestSlow
        expr: histogram_quantile(0.99, sum without (instance, pod) (rate(scorewatch_ingest_duration_seconds_bucket[5m]))) > 2.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'The slowest 1% of requests with events take {{ printf "%.1f" $value }} s or more.'
          runbook: docs/runbook.md#scorewatchingestslow

      - alert: ScorewatchEvaluationFailing
        expr: max without (instance, pod) (scorewatch_evaluation_failing) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Model {{ printf "%q" $labels.model }}: its {{ $labels.part }} cannot be worked out, so the last ones stand. The server has logged why.'
          runbook: docs/runbook.md#scorewatchevaluationfailing

      - alert: ScorewatchHeldLimitNear
        expr: max without (instance, pod) (scorewatch_held_limit_used_ratio) > 0.8
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ humanizePercentage $value }} of limits.disk is in use. At 100%, the oldest predictions can no longer be labelled.'
          runbook: docs/runbook.md#scorewatchheldlimitnear

  - name: scorewatch-feed
    rules:
      # These counters outlive a restart. increase() would miss a new model's first batch, and the drops that
      # clients report after a long outage, so the two alerts below subtract the last value known 15 minutes ago.
      - record: model_event_reason:scorewatch_refused_events:max
        expr: max without (instance, pod) (scorewatch_refused_events_total) > 0

      - record: model:scorewatch_client_dropped_events:max
        expr: max without (instance, pod) (scorewatch_client_dropped_events_total) > 0

      # A count with no earlier value is all new, unless it is Prometheus that is new.
      - alert: ScorewatchEventsRefused
        expr: |
          (
            model_event_reason:scorewatch_refused_events:max
            - ignoring (team) group_left ()
            max without (team) (last_over_time(model_event_reason:scorewatch_refused_events:max[1d] offset 15m)) >= 0
            or model_event_reason:scorewatch_refused_events:max
            and on (job, namespace) max_over_time(job:scorewatch_up:max[1d] offset 16m) == 1
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: 'Model {{ printf "%q" $labels.model }}: {{ printf "%.0f" $value }} {{ $labels.event }}s were refused in 15 minutes. The reason is "{{ $labels.reason }}".'
          runbook: docs/runbook.md#scorewatcheventsrefused

      - alert: ScorewatchClientsDroppingEvents
        expr: |
          (
            model:scorewatch_client_dropped_events:max
            - ignoring (team) group_left ()
            max without (team) (last_over_time(model:scorewatch_client_dropped_events:max[1d] offset 15m)) >= 0
            or model:scorewatch_client_dropped_events:max
            and on (job, namespace) max_over_time(job:scorewatch_up:max[1d] offset 16m) == 1
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: 'Model {{ printf "%q" $labels.model }}: in the last 15 minutes, clients reported {{ printf "%.0f" $value }} events lost.'
          runbook: docs/runbook.md#scorewatchclientsdroppingevents

      - record: model_event:scorewatch_refused_events:rate5m
        expr: sum without (reason) (max without (instance, pod) (rate(scorewatch_refused_events_total[5m])))

      - record: model_event:scorewatch_stored_events:rate5m
        expr: |
          label_replace(
            sum without (model_version) (max without (instance, pod) (rate(scorewatch_predictions_total[5m]))),
            "event", "prediction", "", ""
          )
          or label_replace(max without (instance, pod) (rate(scorewatch_labels_total[5m])), "event", "label", "", "")

      # The `or` is for a model with no stored prediction, which has no version and so no counter of them.
      - alert: ScorewatchMostEventsRefused
        expr: |
          model_event:scorewatch_refused_events:rate5m / (
            model_event:scorewatch_refused_events:rate5m + model_event:scorewatch_stored_events:rate5m
            or model_event:scorewatch_refused_events:rate5m
          ) > 0.5
        for: 10m
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: 'Model {{ printf "%q" $labels.model }}: {{ humanizePercentage $value }} of {{ $labels.event }}s are being refused, so its metrics cannot be trusted.'
          runbook: docs/runbook.md#scorewatchmosteventsrefused

      - alert: ScorewatchWarning
        expr: max without (instance, pod) (scorewatch_warning{code!="unmatched_labels"}) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'Model {{ printf "%q" $labels.model }} has the warning {{ $labels.code }}, so its numbers may mislead. Its report has the evidence.'
          runbook: docs/runbook.md#scorewatchwarning

      # This one waits longer, since a batch of labels may just have come before its predictions.
      - alert: ScorewatchUnmatchedLabels
        expr: max without (instance, pod) (scorewatch_warning{code="unmatched_labels"}) == 1
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: 'Model {{ printf "%q" $labels.model }}: for 2 hours, many labels have met no prediction, so its numbers may mislead. Its report has the evidence.'
          runbook: docs/runbook.md#scorewatchunmatchedlabels

      - alert: ScorewatchOrphanLabels
        expr: |
          max without (instance, pod) (increase(scorewatch_orphan_labels_total[6h]))
          > 0.1 * max without (instance, pod) (increase(scorewatch_labels_total[6h])) + 10
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'Model {{ printf "%q" $labels.model }}: about {{ printf "%.0f" $value }} labels met no prediction in 6 hours, over a tenth as many as came.'
          runbook: docs/runbook.md#scorewatchorphanlabels
