# Each model over its versions, without the shadows, for your own alerts and panels.
# Ratios come from summed counts, and there is one for each basis: use `basis="corrected"`.
# model:scorewatch_label_coverage:ratio says how much of that rests on labels.
groups:
  - name: scorewatch-recording
    rules:
      # `max` takes one of the servers that export the same counts. `and` leaves out a version with only
      # one of the two outcomes, as under missing_label while labels are due: its precision would read 1.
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
