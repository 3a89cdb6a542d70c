# Written by `python -m deploy` from deploy/prometheus/*.rules.yml. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: scorewatch
spec:
  groups:
  - name: scorewatch-alarms
    rules:
    - record: job:scorewatch_up:max
      expr: |
        max by (job, namespace) (up{job=~"scorewatch.*"})
        or 0 * max by (job, namespace) (last_over_time(up{job=~"scorewatch.*"}[1d]))
    - record: model_version_kind:scorewatch_alarm:max
      expr: max without (instance, pod) (scorewatch_alarm)
    - record: model_version_kind:scorewatch_alarm:abandoned
      expr: |
        last_over_time(model_version_kind:scorewatch_alarm:held[1h]) == 1
        unless ignoring (team) present_over_time(model_version_kind:scorewatch_alarm:max[15m])
        unless on (job, namespace) min_over_time(job:scorewatch_up:max[15m]) == 0
    - record: model_version_kind:scorewatch_alarm:held
      expr: |
        model_version_kind:scorewatch_alarm:max
        or 0 * model_version_kind:scorewatch_alarm:abandoned
        or 0 * (last_over_time(model_version_kind:scorewatch_alarm:held[1h]) == 1 and ignoring (team) model_version_kind:scorewatch_alarm:max)
        or last_over_time(model_version_kind:scorewatch_alarm:held[1h]) == 1
    - record: model_version_kind:scorewatch_alarm:acknowledged
      expr: |
        max without (instance, pod) (scorewatch_alarm_acknowledged)
        or (last_over_time(model_version_kind:scorewatch_alarm:acknowledged[1h]) and model_version_kind:scorewatch_alarm:held == 1)
    - record: model_version_kind_number:scorewatch_alarm_further_fall:held
      expr: |
        max without (instance, pod) (scorewatch_alarm_further_fall)
        or (last_over_time(model_version_kind_number:scorewatch_alarm_further_fall:held[1h]) and ignoring (number) model_version_kind:scorewatch_alarm:held == 1)
    - alert: ScorewatchAlarmAcknowledged
      expr: model_version_kind:scorewatch_alarm:acknowledged == 1
      labels:
        severity: none
      annotations:
        summary: 'Model {{ printf "%q" $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" .
          }}{{ end }}: {{ $labels.kind }} is acknowledged. It pages no one, and has not recovered.'
        runbook: docs/runbook.md#scorewatchalarmacknowledged
    - alert: ScorewatchRecallFloor
      expr: model_version_kind:scorewatch_alarm:held{kind="recall_floor"} == 1
      labels:
        severity: critical
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: recall is too low{{
          with print "scorewatch_alarm_value" $own | query }}{{ with first . }} at {{ printf "%.3g" .Value }}{{
          end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} against a
          floor of {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
          $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
          end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
          | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
          $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
          }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchrecallfloor
    - alert: ScorewatchRule
      expr: model_version_kind:scorewatch_alarm:held{kind="rule"} == 1
      labels:
        severity: critical
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: rule {{ printf
          "%q" $labels.rule }} is broken{{ with print "scorewatch_alarm_value" $own | query }}{{ with first . }}
          at {{ printf "%.6g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query
          }}{{ with first . }} against a limit of {{ printf "%.6g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
          $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
          end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
          | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
          $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
          }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchrule
    - alert: ScorewatchRecallDrop
      expr: model_version_kind:scorewatch_alarm:held{kind="recall_drop"} == 1
      labels:
        severity: critical
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: recall fell{{ with
          print "scorewatch_alarm_value" $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{ end }}{{
          end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} from {{ printf "%.3g"
          .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own | query }}{{
          with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end }}, since
          {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
          | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
          $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
          }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchrecalldrop
    - alert: ScorewatchAmountRecallDrop
      expr: model_version_kind:scorewatch_alarm:held{kind="amount_recall_drop"} == 1
      labels:
        severity: critical
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: recall by amount
          fell{{ with print "scorewatch_alarm_value" $own | query }}{{ with first . }} to {{ printf "%.3g" .Value
          }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} from
          {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own
          | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end
          }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
          | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
          $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
          }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchamountrecalldrop
    - alert: ScorewatchPrecisionDrop
      expr: model_version_kind:scorewatch_alarm:held{kind="precision_drop"} == 1
      labels:
        severity: critical
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: precision fell{{
          with print "scorewatch_alarm_value" $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{
          end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} from {{ printf
          "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own | query
          }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end }}, since
          {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
          | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
          $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
          }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchprecisiondrop
    - alert: ScorewatchAccuracyDrop
      expr: model_version_kind:scorewatch_alarm:held{kind="accuracy_drop"} == 1
      labels:
        severity: critical
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: accuracy fell{{
          with print "scorewatch_alarm_value" $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{
          end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} from {{ printf
          "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own | query
          }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end }}, since
          {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
          | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
          $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
          }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchaccuracydrop
    - alert: ScorewatchF1Drop
      expr: model_version_kind:scorewatch_alarm:held{kind="f1_drop"} == 1
      labels:
        severity: critical
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: F1 fell{{ with
          print "scorewatch_alarm_value" $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{ end }}{{
          end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} from {{ printf "%.3g"
          .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own | query }}{{
          with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end }}, since
          {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
          | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
          $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
          }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchf1drop
    - alert: ScorewatchNdcgDrop
      expr: model_version_kind:scorewatch_alarm:held{kind="ndcg_drop"} == 1
      labels:
        severity: critical
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: NDCG fell{{ with
          print "scorewatch_alarm_value" $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{ end }}{{
          end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} from {{ printf "%.3g"
          .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own | query }}{{
          with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end }}, since
          {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
          | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
          $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
          }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchndcgdrop
    - alert: ScorewatchErrorRise
      expr: model_version_kind:scorewatch_alarm:held{kind="error_rise"} == 1
      labels:
        severity: critical
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: MAE rose{{ with
          print "scorewatch_alarm_value" $own | query }}{{ with first . }} to {{ printf "%.6g" .Value }}{{ end }}{{
          end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} from {{ printf "%.6g"
          .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own | query }}{{
          with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end }}, since
          {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
          | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
          $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
          }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatcherrorrise
    - alert: ScorewatchAucDrop
      expr: model_version_kind:scorewatch_alarm:held{kind="auc_drop"} == 1
      labels:
        severity: warning
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: ROC AUC fell{{
          with print "scorewatch_alarm_value" $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{
          end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} from {{ printf
          "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own | query
          }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end }}, since
          {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
          | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
          $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
          }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchaucdrop
    - alert: ScorewatchScoreDrift
      expr: model_version_kind:scorewatch_alarm:held{kind="score_drift"} == 1
      labels:
        severity: warning
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: the scores drifted{{
          with print "scorewatch_alarm_value" $own | query }}{{ with first . }} to a PSI of {{ printf "%.3g" .Value
          }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} against
          a limit of {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
          $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
          end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-drift?var-job={{ urlquery $labels.job }}{{ with $externalLabels.grafana_datasource
          }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model }}{{ with $labels.model_version
          }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchscoredrift
    - alert: ScorewatchFeatureDrift
      expr: model_version_kind:scorewatch_alarm:held{kind="feature_drift"} == 1
      labels:
        severity: warning
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: an input drifted{{
          with print "scorewatch_alarm_value" $own | query }}{{ with first . }} to a PSI of {{ printf "%.3g" .Value
          }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} against
          a limit of {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
          $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
          end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-drift?var-job={{ urlquery $labels.job }}{{ with $externalLabels.grafana_datasource
          }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model }}{{ with $labels.model_version
          }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchfeaturedrift
    - alert: ScorewatchFeatureMissing
      expr: model_version_kind:scorewatch_alarm:held{kind="feature_missing"} == 1
      labels:
        severity: warning
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: the share of missing
          values rose{{ with print "scorewatch_alarm_value" $own | query }}{{ with first . }} to {{ printf "%.3g"
          .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }}
          from {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
          $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
          end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-drift?var-job={{ urlquery $labels.job }}{{ with $externalLabels.grafana_datasource
          }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model }}{{ with $labels.model_version
          }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchfeaturemissing
    - alert: ScorewatchPredictionsStalled
      expr: model_version_kind:scorewatch_alarm:held{kind="predictions_stalled"} == 1
      for: 2m
      labels:
        severity: critical
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: no prediction has
          come{{ with print "scorewatch_alarm_value" $own | query }}{{ with first . }} for {{ humanizeDuration .Value
          }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} against
          a limit of {{ humanizeDuration .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
          $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
          end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-health?var-job={{ urlquery $labels.job }}{{ with $externalLabels.grafana_datasource
          }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model }}{{ with $labels.model_version
          }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchpredictionsstalled
    - alert: ScorewatchLabelsStalled
      expr: model_version_kind:scorewatch_alarm:held{kind="labels_stalled"} == 1
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: no label has come{{
          with print "scorewatch_alarm_value" $own | query }}{{ with first . }} for {{ humanizeDuration .Value }}{{
          end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} against a
          limit of {{ humanizeDuration .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
          $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
          end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-health?var-job={{ urlquery $labels.job }}{{ with $externalLabels.grafana_datasource
          }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model }}{{ with $labels.model_version
          }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchlabelsstalled
    - alert: ScorewatchOtherAlarm
      expr: model_version_kind:scorewatch_alarm:held{kind!~"recall_floor|rule|recall_drop|amount_recall_drop|precision_drop|accuracy_drop|f1_drop|ndcg_drop|error_rise|auc_drop|score_drift|feature_drift|feature_missing|predictions_stalled|labels_stalled"}
        == 1
      labels:
        severity: warning
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: {{ $labels.kind
          }} is firing{{ with print "scorewatch_alarm_value" $own | query }}{{ with first . }} at {{ printf "%.3g"
          .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }}
          against {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
          $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
          end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
          | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
          $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
          }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchotheralarm
    - alert: ScorewatchFurtherFall
      expr: model_version_kind_number:scorewatch_alarm_further_fall:held{kind=~"recall_floor|rule|recall_drop|amount_recall_drop|precision_drop|accuracy_drop|f1_drop|ndcg_drop|error_rise|predictions_stalled"}
      labels:
        severity: critical
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: {{ $labels.kind
          }} has got worse again{{ with print "scorewatch_alarm_value" $own | query }}{{ with first . }} and is
          at {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query
          }}{{ with first . }} against {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
          $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
          end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
          | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
          $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
          }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchfurtherfall
    - alert: ScorewatchFurtherFall
      expr: model_version_kind_number:scorewatch_alarm_further_fall:held{kind!~"recall_floor|rule|recall_drop|amount_recall_drop|precision_drop|accuracy_drop|f1_drop|ndcg_drop|error_rise|predictions_stalled"}
      labels:
        severity: warning
      annotations:
        summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
          $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q"
          $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: {{ $labels.kind
          }} has got worse again{{ with print "scorewatch_alarm_value" $own | query }}{{ with first . }} and is
          at {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query
          }}{{ with first . }} against {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
          $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
          end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
          $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
        dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
          urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{
          end }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
          | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
          $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
          }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
        runbook: docs/runbook.md#scorewatchfurtherfall
    - alert: ScorewatchAlarmVanished
      expr: max_over_time(model_version_kind:scorewatch_alarm:abandoned[6h]) unless ignoring (team) model_version_kind:scorewatch_alarm:max
      labels:
        severity: warning
      annotations:
        summary: 'Model {{ printf "%q" $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" .
          }}{{ end }}: {{ $labels.kind }} ended without a recovery. scorewatch stopped reporting it while it fired.'
        runbook: docs/runbook.md#scorewatchalarmvanished
  - name: scorewatch-kafka
    rules:
    - alert: ScorewatchShardStale
      expr: count without (shard) (min without (instance, pod) (scorewatch_shard_up) == 0)
      for: 5m
      keep_firing_for: 10m
      labels:
        severity: critical
      annotations:
        summary: 'Shards with stale or missing counts for over 5 minutes: {{ $value }}. No alarm can start or end
          meanwhile.'
        runbook: docs/runbook.md#scorewatchshardstale
    - alert: ScorewatchKafkaMessagesLost
      expr: sum without (shard) (max without (instance, pod) (increase(scorewatch_shard_lost_messages_total[1h])))
        > 0
      labels:
        severity: warning
      annotations:
        summary: In the last hour, Kafka deleted about {{ printf "%.0f" $value }} messages before a worker read
          them.
        runbook: docs/runbook.md#scorewatchkafkamessageslost
    - alert: ScorewatchDeadLetters
      expr: max without (instance, pod) (increase(scorewatch_dead_letters_total[1h])) > 0
      labels:
        severity: warning
      annotations:
        summary: About {{ printf "%.0f" $value }} messages went to the dead-letter topic in the last hour.
        runbook: docs/runbook.md#scorewatchdeadletters
  - name: scorewatch-server
    rules:
    - alert: ScorewatchDown
      expr: job:scorewatch_up:max == 0
      for: 3m
      labels:
        severity: critical
      annotations:
        summary: scorewatch ({{ $labels.job }}) has not answered a scrape for over 3 minutes. No model is being
          watched.
        runbook: docs/runbook.md#scorewatchdown
    - alert: ScorewatchNotScraped
      expr: absent(up{job=~"scorewatch.*"})
      for: 10m
      labels:
        severity: critical
      annotations:
        summary: Prometheus has had no scorewatch target for over 10 minutes. No model is being watched.
        runbook: docs/runbook.md#scorewatchnotscraped
    - alert: ScorewatchStorageFailing
      expr: sum without (instance, pod) (increase(scorewatch_storage_failures_total[5m])) > 0
      keep_firing_for: 10m
      labels:
        severity: critical
      annotations:
        summary: About {{ printf "%.0f" $value }} writes to the store failed in 5 minutes. The disk may be full.
        runbook: docs/runbook.md#scorewatchstoragefailing
    - alert: ScorewatchNotificationsRefused
      expr: sum without (instance, pod) (increase(scorewatch_notifications_refused_total[1h])) > 0
      labels:
        severity: warning
      annotations:
        summary: The receiver {{ printf "%q" $labels.receiver }} refused a notification in the last hour, so no
          one got it there.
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
        summary: '{{ humanizePercentage $value }} of requests with events get 429 or 503. Clients drop events once
          their queues fill.'
        runbook: docs/runbook.md#scorewatchrequeststurnedaway
    - alert: ScorewatchBadRequests
      expr: sum without (instance, pod) (increase(scorewatch_ingest_requests_total{status=~"400|401|403|405"}[15m]))
        > 0
      labels:
        severity: warning
      annotations:
        summary: About {{ printf "%.0f" $value }} requests with events got {{ $labels.status }} in 15 minutes, and
          their events were not stored.
        runbook: docs/runbook.md#scorewatchbadrequests
    - alert: ScorewatchIngestSlow
      expr: histogram_quantile(0.99, sum without (instance, pod) (rate(scorewatch_ingest_duration_seconds_bucket[5m])))
        > 2.5
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: The slowest 1% of requests with events take {{ printf "%.1f" $value }} s or more.
        runbook: docs/runbook.md#scorewatchingestslow
    - alert: ScorewatchEvaluationFailing
      expr: max without (instance, pod) (scorewatch_evaluation_failing) == 1
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: 'Model {{ printf "%q" $labels.model }}: its {{ $labels.part }} cannot be worked out, so the last
          ones stand. The server has logged why.'
        runbook: docs/runbook.md#scorewatchevaluationfailing
    - alert: ScorewatchHeldLimitNear
      expr: max without (instance, pod) (scorewatch_held_limit_used_ratio) > 0.8
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: '{{ humanizePercentage $value }} of limits.disk is in use. At 100%, the oldest predictions can
          no longer be labelled.'
        runbook: docs/runbook.md#scorewatchheldlimitnear
  - name: scorewatch-feed
    rules:
    - record: model_event_reason:scorewatch_refused_events:max
      expr: max without (instance, pod) (scorewatch_refused_events_total) > 0
    - record: model:scorewatch_client_dropped_events:max
      expr: max without (instance, pod) (scorewatch_client_dropped_events_total) > 0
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
        summary: 'Model {{ printf "%q" $labels.model }}: {{ printf "%.0f" $value }} {{ $labels.event }}s were refused
          in 15 minutes. The reason is "{{ $labels.reason }}".'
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
        summary: 'Model {{ printf "%q" $labels.model }}: in the last 15 minutes, clients reported {{ printf "%.0f"
          $value }} events lost.'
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
        summary: 'Model {{ printf "%q" $labels.model }}: {{ humanizePercentage $value }} of {{ $labels.event }}s
          are being refused, so its metrics cannot be trusted.'
        runbook: docs/runbook.md#scorewatchmosteventsrefused
    - alert: ScorewatchWarning
      expr: max without (instance, pod) (scorewatch_warning{code!="unmatched_labels"}) == 1
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: Model {{ printf "%q" $labels.model }} has the warning {{ $labels.code }}, so its numbers may mislead.
          Its report has the evidence.
        runbook: docs/runbook.md#scorewatchwarning
    - alert: ScorewatchUnmatchedLabels
      expr: max without (instance, pod) (scorewatch_warning{code="unmatched_labels"}) == 1
      for: 2h
      labels:
        severity: warning
      annotations:
        summary: 'Model {{ printf "%q" $labels.model }}: for 2 hours, many labels have met no prediction, so its
          numbers may mislead. Its report has the evidence.'
        runbook: docs/runbook.md#scorewatchunmatchedlabels
    - alert: ScorewatchOrphanLabels
      expr: |
        max without (instance, pod) (increase(scorewatch_orphan_labels_total[6h]))
        > 0.1 * max without (instance, pod) (increase(scorewatch_labels_total[6h])) + 10
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: 'Model {{ printf "%q" $labels.model }}: about {{ printf "%.0f" $value }} labels met no prediction
          in 6 hours, over a tenth as many as came.'
        runbook: docs/runbook.md#scorewatchorphanlabels
  - name: scorewatch-recording
    rules:
    - record: model:scorewatch_precision:ratio
      expr: |
        sum without (model_version, outcome) (max without (instance, pod) (
          scorewatch_confusion{outcome="tp"} and ignoring (outcome) scorewatch_confusion{outcome="fp"}
          unless on (job, namespace, model, model_version) scorewatch_shadow_version
        ))
        / (sum without (model_version, outcome) (max without (instance, pod) (
          scorewatch_confusion{outcome=~"tp|fp"}
          and ignoring (outcome) scorewatch_confusion{outcome="tp"}
          and ignoring (outcome) scorewatch_confusion{outcome="fp"}
          unless on (job, namespace, model, model_version) scorewatch_shadow_version
        )) > 0)
    - record: model:scorewatch_recall:ratio
      expr: |
        sum without (model_version, outcome) (max without (instance, pod) (
          scorewatch_confusion{outcome="tp"} and ignoring (outcome) scorewatch_confusion{outcome="fn"}
          unless on (job, namespace, model, model_version) scorewatch_shadow_version
        ))
        / (sum without (model_version, outcome) (max without (instance, pod) (
          scorewatch_confusion{outcome=~"tp|fn"}
          and ignoring (outcome) scorewatch_confusion{outcome="tp"}
          and ignoring (outcome) scorewatch_confusion{outcome="fn"}
          unless on (job, namespace, model, model_version) scorewatch_shadow_version
        )) > 0)
    - record: model:scorewatch_predictions:rate5m
      expr: |
        sum without (model_version) (max without (instance, pod) (
          rate(scorewatch_predictions_total[5m])
          unless on (job, namespace, model, model_version) scorewatch_shadow_version
        ))
    - record: model:scorewatch_label_coverage:ratio
      expr: |
        sum without (model_version, state) (max without (instance, pod) (
          scorewatch_window_predictions{state="labelled"}
          unless on (job, namespace, model, model_version) scorewatch_shadow_version
        ))
        / (sum without (model_version, state) (max without (instance, pod) (
          scorewatch_window_predictions
          unless on (job, namespace, model, model_version) scorewatch_shadow_version
        )) > 0)
