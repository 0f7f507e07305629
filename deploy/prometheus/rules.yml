# Ratios cannot be averaged over instances or time, so each of these divides summed counts.
# Every label but `instance` and `pod` is kept, so separate deployments stay separate.
groups:
  - name: streamlin.rules
    rules:
      - record: job:streamlin_outcomes:rate5m
        expr: sum without (instance, pod) (rate(streamlin_outcomes_total[5m]))
      - record: job:streamlin_outcomes:increase30m
        expr: sum without (instance, pod) (increase(streamlin_outcomes_total[30m]))
      - record: job:streamlin_outcomes:increase1d
        expr: sum without (instance, pod) (increase(streamlin_outcomes_total[1d]))

      # Where flagged events are voided, the counts lack the true positives, and so would give a false
      # recall and F1. The recall gauge is then NaN, which is unequal to itself.
      - record: job:streamlin_voids_bias:count
        expr: |
          count without (instance, pod) (
            (streamlin_recall != streamlin_recall)
            and ignoring (model, kind, severity) streamlin_notices{kind="voids_bias"}
          )

      - record: job:streamlin_precision:ratio5m
        expr: |
          sum without (outcome) (job:streamlin_outcomes:rate5m{outcome="tp"})
          / sum without (outcome) (job:streamlin_outcomes:rate5m{outcome=~"tp|fp"})
      - record: job:streamlin_recall:ratio5m
        expr: |
          sum without (outcome) (job:streamlin_outcomes:rate5m{outcome="tp"})
          / sum without (outcome) (job:streamlin_outcomes:rate5m{outcome=~"tp|fn"})
          unless job:streamlin_voids_bias:count
      - record: job:streamlin_accuracy:ratio5m
        expr: |
          sum without (instance, pod, result) (rate(streamlin_scored_total{result="correct"}[5m]))
          / sum without (instance, pod, result) (rate(streamlin_scored_total[5m]))

      # F1 = TP / (TP + (FP + FN) / 2)
      - record: job:streamlin_f1:ratio5m
        expr: |
          sum without (outcome) (job:streamlin_outcomes:rate5m{outcome="tp"})
          / sum without (outcome) (
            job:streamlin_outcomes:rate5m{outcome="tp"}
            or job:streamlin_outcomes:rate5m{outcome=~"fp|fn"} / 2
          )
          unless job:streamlin_voids_bias:count
      - record: job:streamlin_f1:ratio30m
        expr: |
          sum without (outcome) (job:streamlin_outcomes:increase30m{outcome="tp"})
          / sum without (outcome) (
            job:streamlin_outcomes:increase30m{outcome="tp"}
            or job:streamlin_outcomes:increase30m{outcome=~"fp|fn"} / 2
          )
          unless job:streamlin_voids_bias:count
      - record: job:streamlin_f1:ratio1d
        expr: |
          sum without (outcome) (job:streamlin_outcomes:increase1d{outcome="tp"})
          / sum without (outcome) (
            job:streamlin_outcomes:increase1d{outcome="tp"}
            or job:streamlin_outcomes:increase1d{outcome=~"fp|fn"} / 2
          )
          unless job:streamlin_voids_bias:count

      # The served model's F1, where it rests on enough events to be worth an alert.
      - record: job:streamlin_served_f1:ratio30m
        expr: |
          job:streamlin_f1:ratio30m
          and sum without (instance, pod, use) (streamlin_model_info{use="served"})
          and sum without (outcome) (job:streamlin_outcomes:increase30m{outcome!="tn"}) >= 50
      - record: job:streamlin_best_baseline_f1:ratio30m
        expr: |
          max without (model) (
            job:streamlin_f1:ratio30m
            and sum without (instance, pod, use) (streamlin_model_info{use="baseline"})
          )

      - record: job:streamlin_best_external_f1:ratio30m
        expr: |
          max without (model) (
            job:streamlin_f1:ratio30m
            and sum without (instance, pod, use) (streamlin_model_info{use="external"})
            and sum without (outcome) (job:streamlin_outcomes:increase30m{outcome!="tn"}) >= 50
          )

      # What the served model predicted positive, and what it would have at the last day's share.
      - record: job:streamlin_served_positives:increase30m
        expr: |
          sum without (instance, pod) (increase(streamlin_predicted_positive_total[30m]))
          and sum without (instance, pod, use) (streamlin_model_info{use="served"})
      - record: job:streamlin_served_positives:usual30m
        expr: |
          sum without (instance, pod) (increase(streamlin_probability_count[30m]))
          * sum without (instance, pod) (increase(streamlin_predicted_positive_total[1d] offset 30m))
          / sum without (instance, pod) (increase(streamlin_probability_count[1d] offset 30m))

      # Labels that taught nothing, where there are at least 5, as a share of the late labels.
      - record: instance:streamlin_lost_labels:ratio1h
        expr: |
          (increase(streamlin_joins_total{result=~"orphan_label|label_after_expiry"}[1h]) >= 5)
          / ignoring (result) group_left () sum without (result) (
            increase(streamlin_joins_total{result=~"joined|orphan_label|label_after_expiry"}[1h])
          )

      # A learner counts what it accepts by kind. `pack` and `serve` count what they send on.
      - record: instance:streamlin_accepted:rate5m
        expr: |
          sum without (kind) (rate(streamlin_events_total[5m]))
          or rate(streamlin_packed_events_total[5m]) + rate(streamlin_predictions_sent_total[5m])
      - record: instance:streamlin_rejected:rate5m
        expr: sum without (reason) (rate(streamlin_rejected_total[5m]))
      - record: instance:streamlin_consumer_lag:sum
        expr: sum without (partition) (streamlin_consumer_lag)
