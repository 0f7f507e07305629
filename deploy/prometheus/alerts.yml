# These need rules.yml. docs/monitoring.md says what to do about each.
groups:
  - name: streamlin.quality
    rules:
      - alert: StreamlinF1Falling
        expr: job:streamlin_served_f1:ratio30m < 0.85 * job:streamlin_f1:ratio1d
        for: 5m
        labels: {severity: warning}
        annotations:
          description: F1 of {{ $labels.model }} is more than 15% below its level of the last day.

      # On a fast stream the model can recover between two scrapes.
      - alert: StreamlinWorseThanGuessing
        expr: streamlin_guard_worse == 1 or increase(streamlin_guard_falls_total[15m]) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          description: >-
            The model served by {{ $labels.instance }} has been worse than guessing on what it knew.
            Either the rule has changed, or it has learned bad labels and needs a rollback.

      - alert: StreamlinGuardStopped
        expr: streamlin_guard_stopped == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          description: >-
            --guard has put back a sound model at {{ $labels.instance }}, and learning has stopped
            until a person decides. Its log says how to go on.

      - alert: StreamlinNoBetterThanBaseline
        expr: |
          job:streamlin_served_f1:ratio30m
          <= ignoring (model) group_left () job:streamlin_best_baseline_f1:ratio30m
        for: 15m
        labels: {severity: warning}
        annotations:
          description: F1 of {{ $labels.model }} is no higher than that of a baseline.

      - alert: StreamlinWorseThanCompared
        expr: |
          job:streamlin_served_f1:ratio30m
          < ignoring (model) group_left () 0.9 * job:streamlin_best_external_f1:ratio30m
        for: 15m
        labels: {severity: warning}
        annotations:
          description: F1 of {{ $labels.model }} is over 10% below that of a field of --compare.

      # With no labels F1 is NaN, which keeps the alerts above silent.
      - alert: StreamlinNoLabels
        expr: |
          streamlin_window_events == 0
          or sum without (model, result) (increase(streamlin_scored_total[30m])) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          description: "{{ $labels.instance }} gets no labels, so its quality is unknown."

      - alert: StreamlinThresholdPoor
        expr: |
          streamlin_better_threshold > 0 and ignoring (use) streamlin_model_info{use="served"}
        for: 1h
        labels: {severity: info}
        annotations:
          description: >-
            {{ $labels.model }} would have a clearly higher F1 with --threshold
            {{ $value | printf "%.3g" }}, or best-f1.

      - alert: StreamlinSegmentFailing
        expr: |
          streamlin_segment_f1
          < ignoring (field, value, model) group_left ()
          0.7 * (streamlin_f1 and ignoring (use) streamlin_model_info{use="served"})
          and sum without (outcome) (streamlin_segment_window_outcomes{outcome!="tn"}) >= 50
        for: 15m
        labels: {severity: warning}
        annotations:
          description: >-
            F1 where {{ $labels.field }} is {{ $labels.value }} is over 30% below that of the
            whole stream.

  # These need no labels, and so are the first to fire where labels come late.
  - name: streamlin.arrivals
    rules:
      - alert: StreamlinFieldChanged
        expr: streamlin_field_problems > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          description: >-
            {{ $value }} of the fields at {{ $labels.instance }} are {{ $labels.problem }}.
            Its log names them.

      # The larger of the found and the usual number of positive predictions must be at least 50.
      - alert: StreamlinPredictionsShifted
        expr: |
          job:streamlin_served_positives:increase30m >= 50
          > 3 * job:streamlin_served_positives:usual30m
          or job:streamlin_served_positives:usual30m >= 50
          > 3 * job:streamlin_served_positives:increase30m
        for: 10m
        labels: {severity: warning}
        annotations:
          description: >-
            The share of events that {{ $labels.model }} predicts positive is over three times,
            or under a third of, its level of the last day.

      - alert: StreamlinEstimatedF1Falling
        expr: |
          streamlin_estimated_f1 < 0.7 * avg_over_time((streamlin_estimated_f1 >= 0)[1d:5m])
          and ignoring (use) streamlin_model_info{use="served"}
        for: 15m
        labels: {severity: warning}
        annotations:
          description: >-
            The F1 that {{ $labels.model }} expects of itself is over 30% below its level of the
            last day.

  - name: streamlin.late-labels
    rules:
      - alert: StreamlinLabelsOneSided
        expr: streamlin_labels_one_sided == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          description: >-
            Nearly all late labels at {{ $labels.instance }} are positive, so they are held and
            not learned. If no label means a negative, restart with --expire-negative.

      - alert: StreamlinLabelsSilent
        expr: streamlin_labels_silent == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          description: >-
            Labels have stopped at {{ $labels.instance }}, so no event expires as a negative and
            nothing is learned. Look at their producer.

      - alert: StreamlinFlaggedNotLabelled
        expr: streamlin_notices{kind="flagged_unlabelled"} > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          description: >-
            Events that {{ $labels.instance }} flags never get a label, and are learned as
            negatives. If they are blocked, send them the --void-label.

      - alert: StreamlinMostlyVoided
        expr: |
          increase(streamlin_joins_total{result="voided"}[1h]) >= 50
          > ignoring (result, model) sum without (result) (increase(streamlin_scored_total{model="majority"}[1h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          description: "{{ $labels.instance }} voids more events than it learns."

      - alert: StreamlinRepeatedEvents
        expr: |
          increase(streamlin_joins_total{result="repeated_event"}[30m]) >= 50
          > ignoring (result) 0.1 * sum without (kind) (increase(streamlin_events_total[30m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          description: >-
            Over 10% of the records at {{ $labels.instance }} repeat an event's id, and are not
            learned. Look at the producer, and at --id.

      - alert: StreamlinDamagedEvents
        expr: increase(streamlin_joins_total{result="damaged"}[1h]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          description: "{{ $labels.instance }} has lost waiting events to a damaged file."

      - alert: StreamlinEvictingEvents
        expr: increase(streamlin_joins_total{result="evicted"}[30m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          description: >-
            {{ $labels.instance }} is out of room for waiting events, and drops some before
            --pending-age.

      - alert: StreamlinOrphanLabels
        expr: instance:streamlin_lost_labels:ratio1h{result="orphan_label"} > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          description: Over 5% of late labels at {{ $labels.instance }} never find their event.

      - alert: StreamlinLabelsTooLate
        expr: instance:streamlin_lost_labels:ratio1h{result="label_after_expiry"} > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          description: Over 5% of late labels at {{ $labels.instance }} come after --pending-age.

  - name: streamlin.service
    rules:
      # A pod that never starts is no target, so it has no `up` either. A learner is missed if
      # there is no target at all, if its job had one in the last day, or if only the roles that
      # depend on one are there.
      - alert: StreamlinDown
        expr: |
          up{job=~".*streamlin.*"} == 0 or streamlin_ready == 0
          or (
            max by (job) (max_over_time(streamlin_info{role="run"}[1d]))
            or max by (job) (streamlin_info{role=~"pack|serve"})
              and on () absent(streamlin_info{role="run"})
          ) unless on (job) (streamlin_info{role="run"} or up == 0)
          or on () absent(up{job=~".*streamlin.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          description: >-
            {{ or $labels.instance "The learner" }} does not answer, is not ready, or is not there.

      # The kinds that are left out have alerts of their own.
      - alert: StreamlinMisconfigured
        expr: streamlin_notices{severity="error", kind!~"one_sided|labels_silent|guard"} > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          description: >-
            {{ $labels.instance }} learns or answers nothing of use ({{ $labels.kind }}). Its log
            and its page say what to do.

      # A timestamp is NaN until its first time, and then the start of the process stands in.
      - alert: StreamlinStreamStale
        expr: |
          time() - (streamlin_last_event_timestamp_seconds > 0 or streamlin_start_timestamp_seconds) > 600
          and ignoring (role) streamlin_info{role="run"}
        for: 2m
        labels: {severity: warning}
        annotations:
          description: "{{ $labels.instance }} has had no event for over 10 minutes."

      - alert: StreamlinLagGrowing
        expr: |
          instance:streamlin_consumer_lag:sum > 10000
          and deriv(instance:streamlin_consumer_lag:sum[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          description: "{{ $labels.instance }} is falling behind on {{ $labels.topic }}."

      - alert: StreamlinEvictingEntities
        expr: increase(streamlin_entities_dropped_total{reason="evicted"}[30m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          description: >-
            {{ $labels.instance }} has filled --entity-megabytes, and forgets entities early.

      - alert: StreamlinRejectingRecords
        expr: |
          instance:streamlin_rejected:rate5m
          / (instance:streamlin_rejected:rate5m + instance:streamlin_accepted:rate5m) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          description: "{{ $labels.instance }} rejects over 1% of its records."

      # An old checkpoint is no fault if no event has come since.
      - alert: StreamlinCheckpointStale
        expr: |
          time() - (streamlin_last_checkpoint_timestamp_seconds > 0 or streamlin_start_timestamp_seconds) > 300
          and streamlin_last_event_timestamp_seconds > 0
          and ignoring (role) streamlin_info{role="run"}
          unless streamlin_last_checkpoint_timestamp_seconds >= streamlin_last_event_timestamp_seconds
        for: 2m
        labels: {severity: critical}
        annotations:
          description: "{{ $labels.instance }} has saved nothing for over 5 minutes."

      # A model that has learned nothing new is published only once an hour.
      - alert: StreamlinModelStale
        expr: |
          streamlin_model_age_seconds > 900 and on (job) job:streamlin_outcomes:rate5m > 0
          or streamlin_model_age_seconds > 7200
        for: 5m
        labels: {severity: warning}
        annotations:
          description: "{{ $labels.instance }} serves a model that is over 15 minutes old."
