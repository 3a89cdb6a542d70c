# Written by `python -m deploy` from deploy/alarm_rules.py. Do not edit.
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
      summary: 'Model {{ printf "%q" $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{
        end }}: {{ $labels.kind }} is acknowledged. It pages no one, and has not recovered.'
      runbook: docs/runbook.md#scorewatchalarmacknowledged
  - alert: ScorewatchRecallFloor
    expr: model_version_kind:scorewatch_alarm:held{kind="recall_floor"} == 1
    labels:
      severity: critical
    annotations:
      summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: recall is too low{{ with print
        "scorewatch_alarm_value" $own | query }}{{ with first . }} at {{ printf "%.3g" .Value }}{{ end }}{{ end
        }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} against a floor of {{ printf
        "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own | query
        }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end }}, since
        {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: rule {{ printf "%q" $labels.rule
        }} is broken{{ with print "scorewatch_alarm_value" $own | query }}{{ with first . }} at {{ printf "%.6g"
        .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }}
        against a limit of {{ printf "%.6g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
        $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
        end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: recall fell{{ with print "scorewatch_alarm_value"
        $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference"
        $own | query }}{{ with first . }} from {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
        $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
        end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: recall by amount fell{{ with print
        "scorewatch_alarm_value" $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{ end }}{{ end
        }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} from {{ printf "%.3g" .Value
        }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own | query }}{{ with first
        . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end }}, since {{ printf "%.16s"
        (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: precision fell{{ with print "scorewatch_alarm_value"
        $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference"
        $own | query }}{{ with first . }} from {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
        $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
        end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: accuracy fell{{ with print "scorewatch_alarm_value"
        $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference"
        $own | query }}{{ with first . }} from {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
        $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
        end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: F1 fell{{ with print "scorewatch_alarm_value"
        $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference"
        $own | query }}{{ with first . }} from {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
        $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
        end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: NDCG fell{{ with print "scorewatch_alarm_value"
        $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference"
        $own | query }}{{ with first . }} from {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
        $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
        end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: MAE rose{{ with print "scorewatch_alarm_value"
        $own | query }}{{ with first . }} to {{ printf "%.6g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference"
        $own | query }}{{ with first . }} from {{ printf "%.6g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
        $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
        end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: ROC AUC fell{{ with print "scorewatch_alarm_value"
        $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference"
        $own | query }}{{ with first . }} from {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
        $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
        end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: the scores drifted{{ with print
        "scorewatch_alarm_value" $own | query }}{{ with first . }} to a PSI of {{ printf "%.3g" .Value }}{{ end
        }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} against a limit
        of {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
        $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
        end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-drift?var-job={{ urlquery $labels.job }}{{ with $externalLabels.grafana_datasource
        }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model }}{{ with $labels.model_version
        }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
      runbook: docs/runbook.md#scorewatchscoredrift
  - alert: ScorewatchFeatureDrift
    expr: model_version_kind:scorewatch_alarm:held{kind="feature_drift"} == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: an input drifted{{ with print "scorewatch_alarm_value"
        $own | query }}{{ with first . }} to a PSI of {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print
        "scorewatch_alarm_reference" $own | query }}{{ with first . }} against a limit of {{ printf "%.3g" .Value
        }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own | query }}{{ with first
        . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end }}, since {{ printf "%.16s"
        (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-drift?var-job={{ urlquery $labels.job }}{{ with $externalLabels.grafana_datasource
        }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model }}{{ with $labels.model_version
        }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
      runbook: docs/runbook.md#scorewatchfeaturedrift
  - alert: ScorewatchFeatureMissing
    expr: model_version_kind:scorewatch_alarm:held{kind="feature_missing"} == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $own := printf "{job=%q,namespace=%q,model=%q,model_version=%q,kind=%q,rule=%q}" $labels.job
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: the share of missing values rose{{
        with print "scorewatch_alarm_value" $own | query }}{{ with first . }} to {{ printf "%.3g" .Value }}{{ end
        }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} from {{ printf "%.3g"
        .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own | query }}{{ with
        first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end }}, since {{ printf
        "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-drift?var-job={{ urlquery $labels.job }}{{ with $externalLabels.grafana_datasource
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: no prediction has come{{ with print
        "scorewatch_alarm_value" $own | query }}{{ with first . }} for {{ humanizeDuration .Value }}{{ end }}{{
        end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} against a limit of {{
        humanizeDuration .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own
        | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end
        }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-health?var-job={{ urlquery $labels.job }}{{ with $externalLabels.grafana_datasource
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: no label has come{{ with print
        "scorewatch_alarm_value" $own | query }}{{ with first . }} for {{ humanizeDuration .Value }}{{ end }}{{
        end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} against a limit of {{
        humanizeDuration .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own
        | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end
        }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-health?var-job={{ urlquery $labels.job }}{{ with $externalLabels.grafana_datasource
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: {{ $labels.kind }} is firing{{
        with print "scorewatch_alarm_value" $own | query }}{{ with first . }} at {{ printf "%.3g" .Value }}{{ end
        }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }} against {{ printf
        "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds" $own | query
        }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{ end }}, since
        {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: {{ $labels.kind }} has got worse
        again{{ with print "scorewatch_alarm_value" $own | query }}{{ with first . }} and is at {{ printf "%.3g"
        .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }}
        against {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
        $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
        end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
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
        $labels.namespace $labels.model $labels.model_version $labels.kind $labels.rule }}Model {{ printf "%q" $labels.model
        }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{ end }}: {{ $labels.kind }} has got worse
        again{{ with print "scorewatch_alarm_value" $own | query }}{{ with first . }} and is at {{ printf "%.3g"
        .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_reference" $own | query }}{{ with first . }}
        against {{ printf "%.3g" .Value }}{{ end }}{{ end }}{{ with print "scorewatch_alarm_since_timestamp_seconds"
        $own | query }}{{ with first . }}{{ if ne .Labels.where "overall" }} in {{ printf "%q" .Labels.where }}{{
        end }}, since {{ printf "%.16s" (humanizeTimestamp .Value) }} UTC{{ end }}{{ end }}.{{ if not (print "model_version_kind:scorewatch_alarm:max"
        $own | query) }} scorewatch has stopped reporting this alarm, which is not a recovery.{{ end }}'
      dashboard: '{{ if match "[`\n\r\u2028\u2029]" (print $labels.model $labels.model_version) }}/d/scorewatch-fleet?var-job={{
        urlquery $labels.job }}{{ with $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end
        }}{{ else }}/d/scorewatch-{{ with printf "scorewatch_model_info{job=%q,model=%q}" $labels.job $labels.model
        | query }}{{ first . | label "task" }}{{ else }}fleet{{ end }}?var-job={{ urlquery $labels.job }}{{ with
        $externalLabels.grafana_datasource }}&var-datasource={{ urlquery . }}{{ end }}&var-model={{ urlquery $labels.model
        }}{{ with $labels.model_version }}&var-version={{ urlquery . }}{{ end }}{{ end }}'
      runbook: docs/runbook.md#scorewatchfurtherfall
  - alert: ScorewatchAlarmVanished
    expr: max_over_time(model_version_kind:scorewatch_alarm:abandoned[6h]) unless ignoring (team) model_version_kind:scorewatch_alarm:max
    labels:
      severity: warning
    annotations:
      summary: 'Model {{ printf "%q" $labels.model }}{{ with $labels.model_version }} version {{ printf "%q" . }}{{
        end }}: {{ $labels.kind }} ended without a recovery. scorewatch stopped reporting it while it fired.'
      runbook: docs/runbook.md#scorewatchalarmvanished
