# promtool test rules deploy/prometheus/rules.test.yml
#
# In each test the target `chat` or `voice` fires, and the others, named for why, stay quiet.
# A series' values are a minute apart.
rule_files: [rules.yml]
evaluation_interval: 1m
group_eval_order: [decodewatch-findings, decodewatch-rollouts, decodewatch-limits, decodewatch-availability, decodewatch-prober]

tests:
  - name: two workloads on two replicas of two shards are one alert, with the operator's links
    interval: 1m
    external_labels: {grafana_url: 'https://grafana.example', decodewatch_docs_url: 'https://docs.example'}
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="constraints_slower",level="page",target_replica="r1"}', values: _x4 0.15x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",cause="constraints_slower",level="page",target_replica="r1"}', values: _x4 180x9 stale}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="b",target="chat",cause="constraints_slower",level="page",target_replica="r2"}', values: _x4 0.31x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="b",target="chat",cause="constraints_slower",level="page",target_replica="r2"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="chat",workload="json-flat",signal="overhead",target_replica="r1"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="chat",workload="json-flat",signal="overhead",target_replica="r1"}', values: 0.15x20}
      - {series: 'decodewatch_regression{job="decodewatch",instance="b",target="chat",workload="json-nested",signal="overhead",target_replica="r2"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="b",target="chat",workload="json-nested",signal="overhead",target_replica="r2"}', values: 0.31x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchConstrainedDecodingRegressed, exp_alerts: []}
      - eval_time: 4m
        alertname: DecodewatchConstrainedDecodingRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: constraints_slower}
            exp_annotations:
              summary: "Constrained decoding on chat is 31% slower than normal"
              description: "Since 1970-01-01 00:02:00 +0000 UTC, on 2 replica(s): r1, r2. json-flat: overhead 15% worse. json-nested: overhead 31% worse."
              dashboard_url: https://grafana.example/d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: https://docs.example/runbooks.md#decodewatchconstraineddecodingregressed
      - {eval_time: 20m, alertname: DecodewatchConstrainedDecodingRegressed, exp_alerts: []}

  - name: lost headroom names the slowest regressed mask, with the headroom of the same series if it has one
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x20}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="constraints_slower",level="page"}', values: _x4 180x9}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="constraints_slower",level="page"}', values: _x4 0.6x9}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="chat",target_replica="r1",probe="p",workload="json-flat",signal="batch_overhead"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="chat",target_replica="r1",probe="p",workload="json-flat",signal="batch_overhead"}', values: 0.4x20}
      - {series: 'decodewatch_mask_seconds{job="decodewatch",instance="a",target="chat",target_replica="r1",probe="p",workload="json-flat"}', values: 0.001x20}
      - {series: 'decodewatch_mask_headroom_requests{job="decodewatch",instance="a",target="chat",target_replica="r1",probe="p",workload="json-flat"}', values: 17x20}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="chat",target_replica="r1",probe="p",workload="json-nested",signal="batch_overhead"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="chat",target_replica="r1",probe="p",workload="json-nested",signal="batch_overhead"}', values: 0.6x20}
      - {series: 'decodewatch_mask_seconds{job="decodewatch",instance="a",target="chat",target_replica="r1",probe="p",workload="json-nested"}', values: 0.0015x20}
      - {series: 'decodewatch_mask_headroom_requests{job="decodewatch",instance="a",target="chat",target_replica="r1",probe="p",workload="json-nested"}', values: 11x20}
      # These masks were always slow.
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="chat",target_replica="r2",probe="p",workload="json-nested",signal="batch_overhead"}', values: 0x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="chat",target_replica="r2",probe="p",workload="json-nested",signal="batch_overhead"}', values: 0x20}
      - {series: 'decodewatch_mask_seconds{job="decodewatch",instance="a",target="chat",target_replica="r2",probe="p",workload="json-nested"}', values: 0.004x20}
      - {series: 'decodewatch_mask_headroom_requests{job="decodewatch",instance="a",target="chat",target_replica="r2",probe="p",workload="json-nested"}', values: 4x20}
      # Bad answers in a burst have no size, and say nothing of masks.
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="more_bad_answers",level="page"}', values: _x4 0x9}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="more_bad_answers",level="page"}', values: _x4 180x9}
      # This engine adds each mask to the step, so it has no headroom.
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="serial"}', values: 1x20}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="serial",target_replica="r1",cause="constraints_slower",level="page"}', values: _x4 180x9}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="serial",target_replica="r1",cause="constraints_slower",level="page"}', values: _x4 0.3x9}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="serial",target_replica="r1",probe="p",workload="json-flat",signal="batch_overhead"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="serial",target_replica="r1",probe="p",workload="json-flat",signal="batch_overhead"}', values: 0.3x20}
      - {series: 'decodewatch_mask_seconds{job="decodewatch",instance="a",target="serial",target_replica="r1",probe="p",workload="json-flat"}', values: 0.0004x20}
      # Here free text is slower too, so the figures of the masks do not hold.
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="full"}', values: 1x20}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="full",target_replica="r1",cause="constraints_slower",level="page"}', values: _x4 180x9}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="full",target_replica="r1",cause="constraints_slower",level="page"}', values: _x4 0.3x9}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="full",target_replica="r1",probe="p",workload="json-flat",signal="batch_overhead"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="full",target_replica="r1",probe="p",workload="json-flat",signal="batch_overhead"}', values: 0.3x20}
      - {series: 'decodewatch_mask_seconds{job="decodewatch",instance="a",target="full",target_replica="r1",probe="p",workload="json-flat"}', values: 0.002x20}
      - {series: 'decodewatch_mask_headroom_requests{job="decodewatch",instance="a",target="full",target_replica="r1",probe="p",workload="json-flat"}', values: 30x20}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="full",target_replica="r1",probe="p",workload="json-flat",signal="decode"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchConstrainedDecodingRegressed, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchConstrainedDecodingRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: constraints_slower}
            exp_annotations:
              summary: "Constrained decoding on chat is 60% slower than normal"
              description: >-
                Since 1970-01-01 00:03:00 +0000 UTC, on 1 replica(s): r1.
                json-flat: batch_overhead 40% worse. json-nested: batch_overhead 60% worse.
                One mask of json-nested takes 1.5ms. Masks outlast the forward pass above 11 constrained requests.
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchconstraineddecodingregressed
          - exp_labels: {severity: critical, job: decodewatch, target: serial, cause: constraints_slower}
            exp_annotations:
              summary: "Constrained decoding on serial is 30% slower than normal"
              description: >-
                Since 1970-01-01 00:03:00 +0000 UTC, on 1 replica(s): r1.
                json-flat: batch_overhead 30% worse. One mask of json-flat takes 400us.
              dashboard_url: /d/decodewatch-structured?var-target=serial&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchconstraineddecodingregressed
          - exp_labels: {severity: critical, job: decodewatch, target: full, cause: constraints_slower}
            exp_annotations:
              summary: "Constrained decoding on full is 30% slower than normal"
              description: >-
                Since 1970-01-01 00:03:00 +0000 UTC, on 1 replica(s): r1.
                json-flat: batch_overhead 30% worse.
              dashboard_url: /d/decodewatch-structured?var-target=full&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchconstraineddecodingregressed
      - eval_time: 5m
        alertname: DecodewatchBadAnswersRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: more_bad_answers}
            exp_annotations:
              summary: "chat gives more bad answers than normal"
              description: >-
                Since 1970-01-01 00:03:00 +0000 UTC, on 1 replica(s): r1.
              dashboard_url: /d/decodewatch-agents?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchbadanswersregressed

  - name: a finding with no size fires, and keeps its description while it lingers
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="decoding_slower",level="page"}', values: _x4 0x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",cause="decoding_slower",level="page"}', values: _x4 120x9 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchDecodingRegressed, exp_alerts: []}
      - eval_time: 17m
        alertname: DecodewatchDecodingRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: decoding_slower}
            exp_annotations:
              summary: "All decoding on chat is slower than normal"
              description: "Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): a."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchdecodingregressed

  - name: a restart of the daemon does not end an alert
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="decoding_slower",level="page"}', values: 0 0 stale _ _ 0 0}
    promql_expr_test:
      - eval_time: 6m
        expr: sum(count_over_time(ALERTS{alertname="DecodewatchDecodingRegressed",alertstate="firing"}[390s]))
        exp_samples: [{labels: "{}", value: 7}]

  - name: a later first token
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="busy"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="first_token_later",level="page"}', values: _x4 1.2x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",cause="first_token_later",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="chat",workload="text",signal="ttft"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="chat",workload="text",signal="ttft"}', values: 1.2x20}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="busy",cause="busy",level="info"}', values: _x4 0x9 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchTtftRegressed, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchTtftRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: first_token_later}
            exp_annotations:
              summary: "The first output of chat comes 120% later than normal"
              description: "Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): a. text: ttft 120% worse."
              dashboard_url: /d/decodewatch-latency?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchttftregressed

  - name: slower compiling
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="busy"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="compile_slower",level="page"}', values: _x4 2x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",cause="compile_slower",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="busy",cause="busy",level="info"}', values: _x4 0x9 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchCompileRegressed, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchCompileRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: compile_slower}
            exp_annotations:
              summary: "Preparing a constraint on chat takes 200% longer than normal"
              description: "Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): a."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchcompileregressed

  - name: slower speech
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="busy"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="voice"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="voice",cause="speech_slower",level="page"}', values: _x4 0.5x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="voice",cause="speech_slower",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="voice",workload="tts",signal="rtf"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="voice",workload="tts",signal="rtf"}', values: 0.5x20}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="busy",cause="busy",level="info"}', values: _x4 0x9 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchSpeechRegressed, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchSpeechRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: voice, cause: speech_slower}
            exp_annotations:
              summary: "Speech on voice takes 50% longer than normal"
              description: "Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): a. tts: rtf 50% worse."
              dashboard_url: /d/decodewatch-speech?var-target=voice&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchspeechregressed

  - name: a replica that fell behind
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="always-so"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="slow_replica",level="page"}', values: _x4 0.25x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",cause="slow_replica",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="always-so",cause="slow_replica",level="info"}', values: _x4 0x9 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchSlowReplica, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchSlowReplica
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: slow_replica}
            exp_annotations:
              summary: "A replica of chat is 25% slower than its peers"
              description: "Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): a."
              dashboard_url: /d/decodewatch-fleet?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchslowreplica

  - name: a saturated CPU
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="always-so"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="cpu_saturated",level="page"}', values: _x4 0.4x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",cause="cpu_saturated",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="always-so",cause="cpu_saturated",level="info"}', values: _x4 0x9 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchServerBottleneck, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchServerBottleneck
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: cpu_saturated}
            exp_annotations:
              summary: "Constrained decoding on chat is 40% slower than free text, with the CPU saturated"
              description: "Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): a."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchserverbottleneck

  - name: lost enforcement
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="always-so"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="not_enforced",level="page"}', values: _x4 0x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",cause="not_enforced",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_constraint_enforced{job="decodewatch",instance="a",target="chat",kind="json"}', values: 1x3 0x9}
      - {series: 'decodewatch_constraint_enforced{job="decodewatch",instance="a",target="chat",kind="regex"}', values: 1x3 0x9}
      - {series: 'decodewatch_constraint_enforced{job="decodewatch",instance="a",target="chat",kind="choice"}', values: 1x13}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="always-so",cause="not_enforced",level="info"}', values: _x4 0x9 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchEnforcementLost, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchEnforcementLost
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: not_enforced}
            exp_annotations:
              summary: "chat no longer enforces constraints of these kinds: json regex"
              description: "Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): a."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchenforcementlost

  - name: overhead over the ceiling
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="brief"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="paused"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="under"}', values: 1x300}
      - {series: 'decodewatch_signal_level{job="decodewatch",instance="a",target="chat",signal="overhead"}', values: 0.62x30}
      - {series: 'decodewatch_signal_level{job="decodewatch",instance="a",target="under",signal="overhead"}', values: 0.4x30}
      - {series: 'decodewatch_signal_level{job="decodewatch",instance="a",target="brief",signal="overhead"}', values: 0.4x9 0.7x9 0.4x9}
      - {series: 'decodewatch_signal_level{job="decodewatch",instance="a",target="paused",signal="overhead"}', values: 0.7x30}
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a",target="paused"}', values: 1x120}
      # A paused sidecar does not mute its sibling.
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="b",target="chat"}', values: 1x120}
    alert_rule_test:
      - {eval_time: 14m, alertname: DecodewatchOverheadHigh, exp_alerts: []}
      - eval_time: 19m
        alertname: DecodewatchOverheadHigh
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch, target: chat, signal: overhead}
            exp_annotations:
              summary: "A constraint costs 62% of the decode speed of chat, which is over the ceiling"
              description: "Structured requests are slow, and need more GPUs than free text does."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchoverheadhigh

  - name: speech nears real time, then falls behind it
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="under"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="voice"}', values: 1x300}
      - {series: 'decodewatch_signal_level{job="decodewatch",instance="a",target="voice",signal="rtf"}', values: 0.85x19 1.2x10}
      - {series: 'decodewatch_signal_level{job="decodewatch",instance="a",target="under",signal="rtf"}', values: 0.7x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: DecodewatchSpeechNearRealTime, exp_alerts: []}
      - eval_time: 16m
        alertname: DecodewatchSpeechNearRealTime
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch, target: voice, signal: rtf}
            exp_annotations:
              summary: "Speech on voice has little headroom: its real-time factor is 0.85"
              description: "A little more load will make playback stutter."
              dashboard_url: /d/decodewatch-speech?var-target=voice&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchspeechnearrealtime
      - {eval_time: 24m, alertname: DecodewatchSpeechBehindRealTime, exp_alerts: []}
      - eval_time: 26m
        alertname: DecodewatchSpeechBehindRealTime
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: voice, signal: rtf}
            exp_annotations:
              summary: "Speech on voice is slower than real time: its real-time factor is 1.20"
              description: "Audio is made more slowly than it is played, so callers hear gaps."
              dashboard_url: /d/decodewatch-speech?var-target=voice&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchspeechbehindrealtime

  - name: violations, at a round in ten minutes
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="cut-short"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="one-round"}', values: 1x300}
      - {series: 'decodewatch_conformance_checks_total{job="decodewatch",instance="a",target="chat",result="violated"}', values: 0x9 0x9 0x9 0x4 2x9 4x9 6x9}
      - {series: 'decodewatch_conformance_checks_total{job="decodewatch",instance="a",target="one-round",result="violated"}', values: 0x34 2x29}
      - {series: 'decodewatch_conformance_checks_total{job="decodewatch",instance="a",target="cut-short",result="truncated"}', values: 0+2x64}
    alert_rule_test:
      - {eval_time: 40m, alertname: DecodewatchViolations, exp_alerts: []}
      - eval_time: 56m
        alertname: DecodewatchViolations
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch, target: chat}
            exp_annotations:
              summary: "6 answers of chat broke their constraint, or were silent, in 30 minutes"
              description: "Clients may get answers that they cannot use. `decodewatch explain` shows the last one."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchviolations

  - name: underruns
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="rare"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="voice"}', values: 1x300}
      - {series: 'decodewatch_audio_underruns_total{job="decodewatch",instance="a",target="voice"}', values: 0x30 1+1x40}
      - {series: 'decodewatch_requests_total{job="decodewatch",instance="a",target="voice",outcome="ok",kind="tts"}', values: 0+4x70}
      - {series: 'decodewatch_audio_underruns_total{job="decodewatch",instance="a",target="rare"}', values: 0x50 3x20}
      - {series: 'decodewatch_requests_total{job="decodewatch",instance="a",target="rare",outcome="ok",kind="tts"}', values: 0+8x70}
    alert_rule_test:
      - {eval_time: 32m, alertname: DecodewatchAudioUnderruns, exp_alerts: []}
      - eval_time: 65m
        alertname: DecodewatchAudioUnderruns
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch, target: voice}
            exp_annotations:
              summary: "25% of the spoken replies of voice left the player waiting, in 30 minutes"
              description: "Callers hear gaps. If the real-time factor is low, the audio comes in bursts."
              dashboard_url: /d/decodewatch-speech?var-target=voice&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchaudiounderruns

  - name: a target goes down, and its alert lingers
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="chat",target_replica="r1"}', values: 1x4 0x9 1x20}
      - {series: 'decodewatch_target_outage_seconds{job="decodewatch",instance="a",target="chat",target_replica="r1"}', values: _x6 60+60x8 stale}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="b",target="chat",target_replica="r2"}', values: 1x4 0x9 1x20}
      - {series: 'decodewatch_target_outage_seconds{job="decodewatch",instance="b",target="chat",target_replica="r2"}', values: _x6 60+60x8 stale}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="blip"}', values: 1x300}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="blip"}', values: 1x5 0 0 1x20}
      - {series: 'decodewatch_target_outage_seconds{job="decodewatch",instance="a",target="blip"}', values: _x7 60 stale}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="rolling-restart"}', values: 1x300}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="rolling-restart",target_replica="r1"}', values: 1x2 0x3 1x20}
      - {series: 'decodewatch_target_outage_seconds{job="decodewatch",instance="a",target="rolling-restart",target_replica="r1"}', values: _x4 60+60x2 stale}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="rolling-restart",target_replica="r2"}', values: 1x7 0x3 1x20}
      - {series: 'decodewatch_target_outage_seconds{job="decodewatch",instance="a",target="rolling-restart",target_replica="r2"}', values: _x9 60+60x2 stale}
    alert_rule_test:
      - {eval_time: 7m, alertname: DecodewatchTargetDown, exp_alerts: []}
      - eval_time: 10m
        alertname: DecodewatchTargetDown
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat}
            exp_annotations:
              summary: "chat has not answered for 5m 0s"
              description: "No answer from r1, r2."
              dashboard_url: /d/decodewatch-fleet?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchtargetdown
      - {eval_time: 14m, alertname: DecodewatchReplicaDown, exp_alerts: []}
      - eval_time: 18m
        alertname: DecodewatchTargetDown
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat}
            exp_annotations:
              summary: "chat has not answered for 9m 0s"
              description: "No answer from r1, r2."
              dashboard_url: /d/decodewatch-fleet?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchtargetdown
      - {eval_time: 18m, alertname: DecodewatchReplicaDown, exp_alerts: []}
      - {eval_time: 21m, alertname: DecodewatchTargetDown, exp_alerts: []}

  - name: one of two sidecars goes down
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="chat"}', values: 1x4 0x20}
      - {series: 'decodewatch_target_outage_seconds{job="decodewatch",instance="a",target="chat"}', values: _x6 60+60x19}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="b",target="chat"}', values: 1x25}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="replaced"}', values: 1x300}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="replaced"}', values: 1x4 0x3 stale}
      - {series: 'decodewatch_target_outage_seconds{job="decodewatch",instance="a",target="replaced"}', values: _x6 60+60x2 stale}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="b",target="replaced"}', values: 1x25}
    alert_rule_test:
      - {eval_time: 12m, alertname: DecodewatchReplicaDown, exp_alerts: []}
      - eval_time: 15m
        alertname: DecodewatchReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch, target: chat}
            exp_annotations:
              summary: "1 replica(s) of chat do not answer, while others do"
              description: "No answer from a."
              dashboard_url: /d/decodewatch-fleet?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchreplicadown
      - {eval_time: 15m, alertname: DecodewatchTargetDown, exp_alerts: []}

  - name: half of the requests turn bad, then mend
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_slo_requests_total{job="decodewatch",instance="a",target="chat"}', values: 0+4x130}
      - {series: 'decodewatch_slo_bad_requests_total{job="decodewatch",instance="a",target="chat"}', values: 0x60 2+2x29 60x39}
      - {series: 'decodewatch_requests_total{job="decodewatch",instance="a",target="chat",outcome="timeout"}', values: 0x60 2+2x29 60x39}
      - {series: 'decodewatch_rounds_total{job="decodewatch",instance="a",target="chat"}', values: 0+1x130}
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a",target="chat"}', values: 0x130}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="chat"}', values: 1x130}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="blip"}', values: 1x300}
      - {series: 'decodewatch_slo_requests_total{job="decodewatch",instance="a",target="blip"}', values: 0+4x130}
      - {series: 'decodewatch_slo_bad_requests_total{job="decodewatch",instance="a",target="blip"}', values: 0x80 4 8 12x47}
      - {series: 'decodewatch_rounds_total{job="decodewatch",instance="a",target="blip"}', values: 0+1x130}
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a",target="blip"}', values: 0x130}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="blip"}', values: 1x130}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="paused"}', values: 1x300}
      - {series: 'decodewatch_slo_requests_total{job="decodewatch",instance="a",target="paused"}', values: 0+4x79 316x50}
      - {series: 'decodewatch_slo_bad_requests_total{job="decodewatch",instance="a",target="paused"}', values: 0x60 4+4x18 76x50}
      - {series: 'decodewatch_rounds_total{job="decodewatch",instance="a",target="paused"}', values: 0+1x79 79x50}
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a",target="paused"}', values: 0x79 1x50}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="paused"}', values: 1x130}
    alert_rule_test:
      - {eval_time: 70m, alertname: DecodewatchGoodputBudgetBurn, exp_alerts: []}
      - eval_time: 84m
        alertname: DecodewatchGoodputBudgetBurn
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat}
            exp_annotations:
              summary: "20% of the last hour's requests to chat failed or missed an SLO"
              description: "Users probably see the same errors or delays. The most common failure is timeout."
              dashboard_url: /d/decodewatch-latency?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchgoodputbudgetburn
      - {eval_time: 98m, alertname: DecodewatchGoodputBudgetBurn, exp_alerts: []}

  - name: requests turn bad, at a round in ten minutes
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_slo_requests_total{job="decodewatch",instance="a",target="chat"}', values: 0x9 4x9 8x9 12x9 16x9 20x9 24x9 28x9 32x9 36x9 40x9 44x9 48x9}
      - {series: 'decodewatch_slo_bad_requests_total{job="decodewatch",instance="a",target="chat"}', values: 100x69 104x9 108x9 112x9 116x9 120x9 124x9}
      - {series: 'decodewatch_rounds_total{job="decodewatch",instance="a",target="chat"}', values: 0x9 1x9 2x9 3x9 4x9 5x9 6x9 7x9 8x9 9x9 10x9 11x9 12x9}
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a",target="chat"}', values: 0x130}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="chat"}', values: 1x130}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="one-round"}', values: 1x300}
      - {series: 'decodewatch_slo_requests_total{job="decodewatch",instance="a",target="one-round"}', values: 0x9 4x9 8x9 12x9 16x9 20x9 24x9 28x9 32x9 36x9 40x9 44x9 48x9}
      - {series: 'decodewatch_slo_bad_requests_total{job="decodewatch",instance="a",target="one-round"}', values: 0x89 4x39}
      - {series: 'decodewatch_rounds_total{job="decodewatch",instance="a",target="one-round"}', values: 0x9 1x9 2x9 3x9 4x9 5x9 6x9 7x9 8x9 9x9 10x9 11x9 12x9}
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a",target="one-round"}', values: 0x130}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="one-round"}', values: 1x130}
      # Three replicas share their counters, and each has one bad round.
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="three"}', values: 1x300}
      - {series: 'decodewatch_slo_requests_total{job="decodewatch",instance="a",target="three"}', values: 0x9 12x9 24x9 36x9 48x9 60x9 72x9 84x9 96x9 108x9 120x9 132x9 144x9}
      - {series: 'decodewatch_slo_bad_requests_total{job="decodewatch",instance="a",target="three"}', values: 0x89 12x39}
      - {series: 'decodewatch_rounds_total{job="decodewatch",instance="a",target="three"}', values: 0x9 3x9 6x9 9x9 12x9 15x9 18x9 21x9 24x9 27x9 30x9 33x9 36x9}
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a",target="three"}', values: 0x130}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="three",replica="x",target_replica="x"}', values: 1x130}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="three",replica="y",target_replica="y"}', values: 1x130}
      - {series: 'decodewatch_target_up{job="decodewatch",instance="a",target="three",replica="z",target_replica="z"}', values: 1x130}
    alert_rule_test:
      - {eval_time: 85m, alertname: DecodewatchGoodputBudgetBurn, exp_alerts: []}
      - eval_time: 93m
        alertname: DecodewatchGoodputBudgetBurn
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat}
            exp_annotations:
              summary: "50% of the last hour's requests to chat failed or missed an SLO"
              description: "Users probably see the same errors or delays. No request failed, so an SLO is missed."
              dashboard_url: /d/decodewatch-latency?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchgoodputbudgetburn
      - eval_time: 98m
        alertname: DecodewatchGoodputBudgetBurn
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat}
            exp_annotations:
              summary: "50% of the last hour's requests to chat failed or missed an SLO"
              description: "Users probably see the same errors or delays. No request failed, so an SLO is missed."
              dashboard_url: /d/decodewatch-latency?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchgoodputbudgetburn

  - name: one shard cannot be scraped
    interval: 1m
    input_series:
      - {series: 'up{job="decodewatch",instance="a"}', values: 1x30}
      - {series: 'decodewatch_build_info{job="decodewatch",instance="a"}', values: 1x30}
      - {series: 'up{job="decodewatch",instance="b"}', values: 1x4 0x25}
    alert_rule_test:
      - {eval_time: 10m, alertname: DecodewatchAbsent, exp_alerts: []}
      - eval_time: 13m
        alertname: DecodewatchAbsent
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch}
            exp_annotations:
              summary: "1 decodewatch daemon(s) cannot be scraped, so regressions go unseen"
              description: "No other alert of these daemons can be trusted."
              dashboard_url: /d/decodewatch-prober?var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchabsent

  - name: the only daemon cannot be scraped
    interval: 1m
    input_series:
      - {series: 'up{job="decodewatch",instance="a"}', values: 1x4 0x25}
      - {series: 'decodewatch_build_info{job="decodewatch",instance="a"}', values: 1x4 stale}
    alert_rule_test:
      - eval_time: 13m
        alertname: DecodewatchAbsent
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch}
            exp_annotations:
              summary: "1 decodewatch daemon(s) cannot be scraped, so regressions go unseen"
              description: "No other alert of these daemons can be trusted."
              dashboard_url: /d/decodewatch-prober?var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchabsent

  - name: the daemon leaves service discovery
    interval: 1m
    input_series:
      - {series: 'up{job="decodewatch",instance="a"}', values: 1x4 stale}
      - {series: 'decodewatch_build_info{job="decodewatch",instance="a"}', values: 1x4 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: DecodewatchAbsent, exp_alerts: []}
      - eval_time: 12m
        alertname: DecodewatchAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No decodewatch is found, so regressions go unseen"
              description: "No other alert of decodewatch can be trusted."
              dashboard_url: /d/decodewatch-prober?var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchabsent

  - name: a rolling update
    interval: 1m
    input_series:
      - {series: 'decodewatch_build_info{job="decodewatch",instance="a"}', values: 1x20}
      - {series: 'up{job="decodewatch",instance="b"}', values: _x1 0 0 1x20}
      - {series: 'up{job="decodewatch",instance="c"}', values: _x3 0 0 1x20}
      - {series: 'up{job="decodewatch",instance="d"}', values: _x5 0 0 1x20}
      - {series: 'up{job="decodewatch",instance="e"}', values: _x7 0 0 1x20}
    alert_rule_test:
      - {eval_time: 7m, alertname: DecodewatchAbsent, exp_alerts: []}
      - {eval_time: 8m, alertname: DecodewatchAbsent, exp_alerts: []}

  - name: rounds stop
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_rounds_stale_seconds{job="decodewatch",instance="a",target="chat"}', values: _x48 540+60x10 stale}
      - {series: 'decodewatch_rounds_skipped_total{job="decodewatch",instance="a",target="chat",reason="queue"}', values: 0x39 1+1x18 19x20}
      - {series: 'decodewatch_rounds_skipped_total{job="decodewatch",instance="a",target="chat",reason="overlap"}', values: 0x39 1x40}
    alert_rule_test:
      - {eval_time: 45m, alertname: DecodewatchRoundsStale, exp_alerts: []}
      - eval_time: 54m
        alertname: DecodewatchRoundsStale
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch, target: chat}
            exp_annotations:
              summary: "A workload of chat has had no round for 15m 0s"
              description: "A regression in that workload would not be seen. The most common reason for skipping a round is queue."
              dashboard_url: /d/decodewatch-prober?var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchroundsstale
      - {eval_time: 64m, alertname: DecodewatchRoundsStale, exp_alerts: []}

  - name: a starved prober is one alert for all targets
    interval: 1m
    input_series:
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="prober_starved",level="info"}', values: 0x20}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="voice",cause="prober_starved",level="info"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: DecodewatchProberStarved, exp_alerts: []}
      - eval_time: 16m
        alertname: DecodewatchProberStarved
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch}
            exp_annotations:
              summary: "decodewatch is short of CPU, and discards the rounds of 2 replica(s)"
              description: "A regression would not be seen. Check the daemon's CPU limit and its node's load."
              dashboard_url: /d/decodewatch-prober?var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchproberstarved

  - name: the budget is spent
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="queued"}', values: 1x300}
      - {series: 'decodewatch_rounds_skipped_total{job="decodewatch",instance="a",target="chat",reason="budget"}', values: 0x39 1+1x9}
      - {series: 'decodewatch_rounds_skipped_total{job="decodewatch",instance="a",target="queued",reason="queue"}', values: 0+1x50}
    alert_rule_test:
      - {eval_time: 39m, alertname: DecodewatchBudgetSpent, exp_alerts: []}
      - eval_time: 44m
        alertname: DecodewatchBudgetSpent
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch, target: chat}
            exp_annotations:
              summary: "The day's budget is spent: 5 round(s) of chat were skipped in 30 minutes"
              description: "The target is not probed until midnight UTC."
              dashboard_url: /d/decodewatch-prober?var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchbudgetspent

  - name: discovery, a reload and the store fail
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_discovery_up{job="decodewatch",instance="a",target="chat"}', values: 1x9 0x20}
      - {series: 'decodewatch_config_last_reload_successful{job="decodewatch",instance="a"}', values: 1x9 0x20}
      - {series: 'decodewatch_store_up{job="decodewatch",instance="a"}', values: 1x9 0x20}
    alert_rule_test:
      - {eval_time: 24m, alertname: DecodewatchDiscoveryFailing, exp_alerts: []}
      - eval_time: 26m
        alertname: DecodewatchDiscoveryFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch, target: chat}
            exp_annotations:
              summary: "1 daemon(s) cannot look up the replicas of chat"
              description: "The daemon probes an old list, and misses new replicas. `decodewatch explain` shows the error."
              dashboard_url: /d/decodewatch-prober?var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchdiscoveryfailing
      - {eval_time: 19m, alertname: DecodewatchConfigRefused, exp_alerts: []}
      - eval_time: 26m
        alertname: DecodewatchConfigRefused
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch}
            exp_annotations:
              summary: "1 daemon(s) refused a new configuration, and still run the old one"
              description: "A restart would fail. `decodewatch check --config FILE` names the line and the fault."
              dashboard_url: /d/decodewatch-prober?var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchconfigrefused
      - {eval_time: 24m, alertname: DecodewatchStoreFailing, exp_alerts: []}
      - eval_time: 26m
        alertname: DecodewatchStoreFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch}
            exp_annotations:
              summary: "1 daemon(s) cannot write their history, so a restart would lose what they have learned since"
              description: "Probing and alerts go on. Check the state folder's free space and permissions."
              dashboard_url: /d/decodewatch-prober?var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchstorefailing

  - name: a list of replicas becomes empty, unless for a moment or during a pause
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="paused"}', values: 1x300}
      - {series: 'decodewatch_discovered_replicas{job="decodewatch",instance="a",target="chat"}', values: 2x4 0x2 2x1 0x20}
      - {series: 'decodewatch_discovered_replicas{job="decodewatch",instance="a",target="paused"}', values: 0x30}
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a",target="paused"}', values: 1x30}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="scales-to-zero"}', values: 1x300}
      - {series: 'decodewatch_discovered_replicas{job="decodewatch",instance="a",target="scales-to-zero"}', values: 0x30}
      - {series: 'decodewatch_target_scales_to_zero{job="decodewatch",instance="a",target="scales-to-zero"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: DecodewatchNoReplicas, exp_alerts: []}
      - eval_time: 16m
        alertname: DecodewatchNoReplicas
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat}
            exp_annotations:
              summary: "No replica of chat is listed, so it is down or goes unwatched"
              description: "Nothing is probed. It may be an outage, because a Service lists no pods while none is ready."
              dashboard_url: /d/decodewatch-prober?var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchnoreplicas

  - name: the daemon starts on a damaged history, and later runs out of descriptors
    interval: 1m
    input_series:
      - {series: 'decodewatch_store_lost_timestamp_seconds{job="decodewatch",instance="a",part="baselines"}', values: 0x400}
      - {series: 'decodewatch_rounds_skipped_total{job="decodewatch",instance="a",target="chat",reason="prober_limit"}', values: 0x20 7x30}
    alert_rule_test:
      - eval_time: 1m
        alertname: DecodewatchStoreDamaged
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch, part: baselines}
            exp_annotations:
              summary: "Damage to the history of 1 daemon(s) cost some of its baselines"
              description: "Look for disk errors. The state folder must be on a local disk."
              dashboard_url: /d/decodewatch-prober?var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchstoredamaged
      - {eval_time: 370m, alertname: DecodewatchStoreDamaged, exp_alerts: []}
      - {eval_time: 19m, alertname: DecodewatchProberAtLimit, exp_alerts: []}
      - eval_time: 25m
        alertname: DecodewatchProberAtLimit
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch}
            exp_annotations:
              summary: "decodewatch ran out of file descriptors or memory, and skipped 7 round(s) in 15 minutes"
              description: "Regressions are seen late, or not at all. The servers are not at fault."
              dashboard_url: /d/decodewatch-prober?var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchproberatlimit

  - name: an alert has its own cluster's target's labels, replicas and version change, under an external label `replica`
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{cluster="eu",job="decodewatch",replica="prometheus-0",instance="a",target="chat",pod="decodewatch-0",team="search"}', values: 1x20}
      - {series: 'decodewatch_target_labels{cluster="us",job="decodewatch",replica="prometheus-0",instance="a",target="chat",team="ads"}', values: 1x20}
      - {series: 'decodewatch_target_paused{cluster="us",job="decodewatch",replica="prometheus-0",instance="a",target="chat",target_replica="chat-1"}', values: 1x20}
      - {series: 'decodewatch_target_info{cluster="eu",job="decodewatch",replica="prometheus-0",instance="a",target="chat",target_replica="chat-1",revision="7d9f"}', values: 1x20}
      - {series: 'decodewatch_finding_alert_ratio{cluster="eu",job="decodewatch",replica="prometheus-0",instance="a",target="chat",target_replica="chat-1",cause="constraints_slower",level="page"}', values: 0.2x20}
      - {series: 'decodewatch_finding_since_timestamp_seconds{cluster="eu",job="decodewatch",replica="prometheus-0",instance="a",target="chat",target_replica="chat-1",cause="constraints_slower",level="page"}', values: 60x20}
      - {series: 'decodewatch_finding_version_change_info{cluster="eu",job="decodewatch",replica="prometheus-0",instance="a",target="chat",target_replica="chat-1",cause="constraints_slower",from="0.34",to="0.35"}', values: 1x20}
      - {series: 'decodewatch_target_info{cluster="eu",job="decodewatch",replica="prometheus-0",instance="a",target="chat",target_replica="chat-2",revision="7d9f"}', values: 1x20}
      - {series: 'decodewatch_finding_alert_ratio{cluster="eu",job="decodewatch",replica="prometheus-0",instance="a",target="chat",target_replica="chat-2",cause="constraints_slower",level="page"}', values: 0.2x20}
      - {series: 'decodewatch_finding_since_timestamp_seconds{cluster="eu",job="decodewatch",replica="prometheus-0",instance="a",target="chat",target_replica="chat-2",cause="constraints_slower",level="page"}', values: 60x20}
      - {series: 'decodewatch_finding_version_change_info{cluster="eu",job="decodewatch",replica="prometheus-0",instance="a",target="chat",target_replica="chat-2",cause="constraints_slower",from="0.34",to="0.35"}', values: 1x20}
      - {series: 'decodewatch_target_info{cluster="eu",job="decodewatch",replica="prometheus-0",instance="a",target="chat",target_replica="chat-3",revision="5c4b"}', values: 1x20}
    alert_rule_test:
      - eval_time: 5m
        alertname: DecodewatchConstrainedDecodingRegressed
        exp_alerts:
          - exp_labels: {severity: critical, cluster: eu, job: decodewatch, target: chat, team: search, cause: constraints_slower}
            exp_annotations:
              summary: "Constrained decoding on chat is 20% slower than normal"
              description: >-
                Since 1970-01-01 00:01:00 +0000 UTC, on 2 of 3 replica(s), all of revision 7d9f: chat-1, chat-2.
                The server went from version 0.34 to 0.35 at about that time.
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch&var-cluster=eu
              runbook_url: docs/runbooks.md#decodewatchconstraineddecodingregressed

  - name: a new model costs more, and a probe's own ceiling replaces the usual one
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x30}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="tolerant"}', values: 1x30}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="model_slower",level="warning"}', values: _x4 0.28x20}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",cause="model_slower",level="warning"}', values: _x4 60x20}
      - {series: 'decodewatch_signal_level{job="decodewatch",instance="a",target="chat",workload="w",signal="overhead"}', values: 0.35x30}
      - {series: 'decodewatch_overhead_ceiling_ratio{job="decodewatch",instance="a",target="chat",workload="w"}', values: 0.3x30}
      - {series: 'decodewatch_signal_level{job="decodewatch",instance="a",target="tolerant",workload="w",signal="overhead"}', values: 0.6x30}
      - {series: 'decodewatch_overhead_ceiling_ratio{job="decodewatch",instance="a",target="tolerant",workload="w"}', values: 0.7x30}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchModelSlower, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchModelSlower
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch, target: chat, cause: model_slower}
            exp_annotations:
              summary: "Constrained decoding on chat is 28% slower with its new model, against free text"
              description: "Since 1970-01-01 00:01:00 +0000 UTC, on 1 replica(s): a."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchmodelslower
      - eval_time: 20m
        alertname: DecodewatchOverheadHigh
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch, target: chat, signal: overhead}
            exp_annotations:
              summary: "A constraint costs 35% of the decode speed of chat, which is over the ceiling"
              description: "Structured requests are slow, and need more GPUs than free text does. The costliest workload is w."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchoverheadhigh

  - name: audio of another length is a warning
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="voice"}', values: 1x30}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="voice",cause="audio_length_changed",level="warning"}', values: _x4 0.4x20}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="voice",cause="audio_length_changed",level="warning"}', values: _x4 60x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchAudioLengthChanged, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchAudioLengthChanged
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch, target: voice, cause: audio_length_changed}
            exp_annotations:
              summary: "The length of the audio that voice makes for the same text has changed by 40%"
              description: "Since 1970-01-01 00:01:00 +0000 UTC, on 1 replica(s): a."
              dashboard_url: /d/decodewatch-speech?var-target=voice&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchaudiolengthchanged

  - name: the finding more_bad_answers pages, and names its workload
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x20}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="more_bad_answers",level="page"}', values: _x4 0.4x9}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",cause="more_bad_answers",level="page"}', values: _x4 120x9}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="chat",workload="agent",signal="bad_answers"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="chat",workload="agent",signal="bad_answers"}', values: 0.4x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchBadAnswersRegressed, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchBadAnswersRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: more_bad_answers}
            exp_annotations:
              summary: "chat gives more bad answers than normal, by 40 percentage points"
              description: "Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): a. agent: bad_answers 40% worse."
              dashboard_url: /d/decodewatch-agents?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchbadanswersregressed

  - name: the finding prefill_slower pages, and names its workload
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x20}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="prefill_slower",level="page"}', values: _x4 0.4x9}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",cause="prefill_slower",level="page"}', values: _x4 120x9}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="chat",workload="agent",signal="prefill"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="chat",workload="agent",signal="prefill"}', values: 0.4x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchPrefillRegressed, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchPrefillRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: prefill_slower}
            exp_annotations:
              summary: "Prefill on chat takes 40% longer than normal"
              description: "Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): a. agent: prefill 40% worse."
              dashboard_url: /d/decodewatch-agents?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchprefillregressed

  - name: the finding prefix_cache_lost pages, and names its workload
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x20}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="prefix_cache_lost",level="page"}', values: _x4 0.4x9}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",cause="prefix_cache_lost",level="page"}', values: _x4 120x9}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="chat",workload="agent",signal="prefix_cache"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="chat",workload="agent",signal="prefix_cache"}', values: 0.4x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchPrefixCacheRegressed, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchPrefixCacheRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: prefix_cache_lost}
            exp_annotations:
              summary: "The prefix cache of chat has stopped helping, so long prompts start 40% later"
              description: "Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): a. agent: prefix_cache 40% worse."
              dashboard_url: /d/decodewatch-agents?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchprefixcacheregressed

  - name: failing requests are named by workload and outcome, also where rounds are rare
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="rare"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="accepted"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="requests_failing",level="page"}', values: _x4 0x39 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="requests_failing",level="page"}', values: _x4 120x39 stale}
      - {series: 'decodewatch_requests_total{job="decodewatch",instance="a",target="chat",workload="tool-text",outcome="empty"}', values: 0+4x50}
      - {series: 'decodewatch_requests_total{job="decodewatch",instance="a",target="chat",workload="json-flat",outcome="rejected"}', values: 0+4x50}
      - {series: 'decodewatch_requests_total{job="decodewatch",instance="a",target="chat",workload="text",outcome="ok"}', values: 0+4x50}
      - {series: 'decodewatch_requests_total{job="decodewatch",instance="a",target="chat",workload="text",outcome="auth"}', values: 0x50}
      # An old failure, and one of a daemon without the finding.
      - {series: 'decodewatch_requests_total{job="decodewatch",instance="a",target="chat",workload="text",outcome="timeout"}', values: 0 1x50}
      - {series: 'decodewatch_requests_total{job="decodewatch",instance="b",target="chat",workload="text",outcome="server_error"}', values: 0+1x50}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="rare",cause="requests_failing",level="page"}', values: _x4 0x39 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="rare",cause="requests_failing",level="page"}', values: _x4 120x39 stale}
      - {series: 'decodewatch_requests_total{job="decodewatch",instance="a",target="rare",workload="text",outcome="auth"}', values: 0 4x50}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="accepted",cause="requests_failing",level="info"}', values: _x4 0x39 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="accepted",cause="requests_failing",level="info"}', values: _x4 120x39 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchRequestsFailing, exp_alerts: []}
      - eval_time: 30m
        alertname: DecodewatchRequestsFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: requests_failing}
            exp_annotations:
              summary: "Requests to chat keep failing: json-flat (rejected), tool-text (empty)"
              description: >-
                Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): r1.
              dashboard_url: /d/decodewatch-latency?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchrequestsfailing
          - exp_labels: {severity: critical, job: decodewatch, target: rare, cause: requests_failing}
            exp_annotations:
              summary: "Requests to rare keep failing: text (auth)"
              description: >-
                Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): a.
              dashboard_url: /d/decodewatch-latency?var-target=rare&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchrequestsfailing
      - {eval_time: 50m, alertname: DecodewatchRequestsFailing, exp_alerts: []}

  - name: an overload gives the longest queue of the replicas that have it, and no workload's regression
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="overloaded",level="page"}', values: _x4 0x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="overloaded",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="overloaded",level="page"}', values: _x4 0x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="overloaded",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_server_waiting_requests{job="decodewatch",instance="a",target="chat",target_replica="r1"}', values: 12x20}
      - {series: 'decodewatch_server_running_requests{job="decodewatch",instance="a",target="chat",target_replica="r1"}', values: 32x20}
      - {series: 'decodewatch_server_waiting_requests{job="decodewatch",instance="a",target="chat",target_replica="r2"}', values: 40x20}
      - {series: 'decodewatch_server_running_requests{job="decodewatch",instance="a",target="chat",target_replica="r2"}', values: 16x20}
      - {series: 'decodewatch_server_waiting_requests{job="decodewatch",instance="a",target="chat",target_replica="r3"}', values: 50x20}
      - {series: 'decodewatch_server_running_requests{job="decodewatch",instance="a",target="chat",target_replica="r3"}', values: 256x20}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="chat",workload="text",signal="decode"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="chat",workload="text",signal="decode"}', values: 0.2x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchOverloaded, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchOverloaded
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: overloaded}
            exp_annotations:
              summary: "chat is overloaded: 40 requests are waiting and 16 are running"
              description: >-
                Since 1970-01-01 00:02:00 +0000 UTC, on 2 replica(s): r1, r2.
              dashboard_url: /d/decodewatch-latency?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchoverloaded
      - {eval_time: 20m, alertname: DecodewatchOverloaded, exp_alerts: []}

  - name: fewer tokens a step
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",cause="speculation_worse",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="speculation_worse",level="page"}', values: _x4 0.35x9 stale}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="chat",workload="json-open",signal="tokens_per_step"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="chat",workload="json-open",signal="tokens_per_step"}', values: 0.35x20}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="chat",workload="text",signal="decode"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="chat",workload="text",signal="decode"}', values: 0.3x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchSpeculationRegressed, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchSpeculationRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: speculation_worse}
            exp_annotations:
              summary: "Speculative decoding on chat gives 35% fewer tokens a step than normal"
              description: >-
                Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): a. json-open: tokens_per_step 35% worse.
              dashboard_url: /d/decodewatch-latency?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchspeculationregressed

  - name: output that is held back has no size
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",cause="output_held_back",level="page"}', values: _x4 0x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",cause="output_held_back",level="page"}', values: _x4 120x9 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: DecodewatchOutputHeldBack, exp_alerts: []}
      - eval_time: 5m
        alertname: DecodewatchOutputHeldBack
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: output_held_back}
            exp_annotations:
              summary: "chat holds back the tokens of constrained replies instead of streaming them"
              description: >-
                Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): a.
              dashboard_url: /d/decodewatch-agents?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchoutputheldback

  - name: a description names each of its own finding's changes once
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",level="page"}', values: _x4 0x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower",level="page"}', values: _x4 0x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_finding_server_change_info{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",what="restart"}', values: 1x20}
      - {series: 'decodewatch_finding_server_change_info{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower",what="restart"}', values: 1x20}
      - {series: 'decodewatch_finding_server_change_info{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",what="enable_prefix_caching",from="True",to="False"}', values: 1x20}
      - {series: 'decodewatch_finding_server_change_info{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower",what="enable_prefix_caching",from="True",to="False"}', values: 1x20}
      - {series: 'decodewatch_finding_server_change_info{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower",what="the prompt tokens of json-flat",from="52",to="310"}', values: 1x20}
      - {series: 'decodewatch_finding_server_change_info{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="prefill_slower",what="block_size",from="16",to="32"}', values: 1x20}
    alert_rule_test:
      - eval_time: 5m
        alertname: DecodewatchDecodingRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: decoding_slower}
            exp_annotations:
              summary: "All decoding on chat is slower than normal"
              description: >-
                Since 1970-01-01 00:02:00 +0000 UTC, on 2 replica(s): r1, r2.
                The server restarted. enable_prefix_caching went from True to False.
                The prompt tokens of json-flat went from 52 to 310.
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchdecodingregressed

  - name: users' figures are the worst replica's, and users are unaffected only if every replica says so
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="spared"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="unknown"}', values: 1x300}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",level="page"}', values: _x4 0x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower",level="page"}', values: _x4 0x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="chat",target_replica="r3",cause="decoding_slower",level="page"}', values: _x4 0x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="chat",target_replica="r3",cause="decoding_slower",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_finding_users_affected{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower"}', values: 1x20}
      - {series: 'decodewatch_finding_users_affected{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower"}', values: 1x20}
      - {series: 'decodewatch_finding_users_affected{job="decodewatch",instance="a",target="chat",target_replica="r3",cause="decoding_slower"}', values: 0x20}
      - {series: 'decodewatch_finding_users_before{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",figure="itl_seconds"}', values: 0.021x20}
      - {series: 'decodewatch_finding_users_now{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",figure="itl_seconds"}', values: 0.048x20}
      - {series: 'decodewatch_finding_users_before{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower",figure="itl_seconds"}', values: 0.018x20}
      - {series: 'decodewatch_finding_users_now{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower",figure="itl_seconds"}', values: 0.03x20}
      - {series: 'decodewatch_finding_users_before{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower",figure="ttft_seconds"}', values: 0.12x20}
      - {series: 'decodewatch_finding_users_now{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower",figure="ttft_seconds"}', values: 1.5x20}
      - {series: 'decodewatch_finding_users_before{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",figure="error_ratio"}', values: 0x20}
      - {series: 'decodewatch_finding_users_now{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",figure="error_ratio"}', values: 0.05x20}
      - {series: 'decodewatch_finding_users_before{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",figure="preemption_ratio"}', values: 0x20}
      - {series: 'decodewatch_finding_users_now{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",figure="preemption_ratio"}', values: 0.3x20}
      - {series: 'decodewatch_finding_users_before{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",figure="tokens_per_step"}', values: 2.5x20}
      - {series: 'decodewatch_finding_users_now{job="decodewatch",instance="a",target="chat",target_replica="r1",cause="decoding_slower",figure="tokens_per_step"}', values: 2x20}
      - {series: 'decodewatch_finding_users_before{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower",figure="tokens_per_step"}', values: 2.8x20}
      - {series: 'decodewatch_finding_users_now{job="decodewatch",instance="a",target="chat",target_replica="r2",cause="decoding_slower",figure="tokens_per_step"}', values: 1.2x20}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="spared",target_replica="r1",cause="decoding_slower",level="page"}', values: _x4 0x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="spared",target_replica="r1",cause="decoding_slower",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_finding_users_affected{job="decodewatch",instance="a",target="spared",target_replica="r1",cause="decoding_slower"}', values: 0x20}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="unknown",target_replica="r1",cause="decoding_slower",level="page"}', values: _x4 0x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="unknown",target_replica="r1",cause="decoding_slower",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="unknown",target_replica="r2",cause="decoding_slower",level="page"}', values: _x4 0x9 stale}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="unknown",target_replica="r2",cause="decoding_slower",level="page"}', values: _x4 120x9 stale}
      - {series: 'decodewatch_finding_users_affected{job="decodewatch",instance="a",target="unknown",target_replica="r1",cause="decoding_slower"}', values: 0x20}
    alert_rule_test:
      - eval_time: 5m
        alertname: DecodewatchDecodingRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, cause: decoding_slower}
            exp_annotations:
              summary: "All decoding on chat is slower than normal"
              description: >-
                Since 1970-01-01 00:02:00 +0000 UTC, on 3 replica(s): r1, r2, r3.
                Users' errors rose from 0% to 5%. Users' ITL rose from 21ms to 48ms.
                Users' preemptions per request rose from 0.00 to 0.30. Users' tokens a step fell from 2.80 to 1.20.
                Users' TTFT rose from 120ms to 1.5s.
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchdecodingregressed
          - exp_labels: {severity: critical, job: decodewatch, target: spared, cause: decoding_slower}
            exp_annotations:
              summary: "All decoding on spared is slower than normal"
              description: >-
                Since 1970-01-01 00:02:00 +0000 UTC, on 1 replica(s): r1. Users are not affected yet.
              dashboard_url: /d/decodewatch-structured?var-target=spared&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchdecodingregressed
          - exp_labels: {severity: critical, job: decodewatch, target: unknown, cause: decoding_slower}
            exp_annotations:
              summary: "All decoding on unknown is slower than normal"
              description: >-
                Since 1970-01-01 00:02:00 +0000 UTC, on 2 replica(s): r1, r2.
              dashboard_url: /d/decodewatch-structured?var-target=unknown&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchdecodingregressed

  - name: replicas differ for longer than a rollout
    interval: 1m
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="chat"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="rollout"}', values: 1x300}
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="paused"}', values: 1x300}
      - {series: 'decodewatch_differing_settings{job="decodewatch",instance="a",target="chat",target_replica="r2"}', values: 2x70 stale}
      - {series: 'decodewatch_differing_settings{job="decodewatch",instance="a",target="chat",target_replica="r5"}', values: 1x70 stale}
      - {series: 'decodewatch_differing_settings{job="decodewatch",instance="a",target="rollout",target_replica="r1"}', values: 3x40 stale}
      - {series: 'decodewatch_differing_settings{job="decodewatch",instance="a",target="paused",target_replica="r1"}', values: 1x70 stale}
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a",target="paused",target_replica="r1"}', values: 1x80}
    alert_rule_test:
      - {eval_time: 59m, alertname: DecodewatchReplicasDiffer, exp_alerts: []}
      - eval_time: 61m
        alertname: DecodewatchReplicasDiffer
        exp_alerts:
          - exp_labels: {severity: warning, job: decodewatch, target: chat}
            exp_annotations:
              summary: "2 replica(s) of chat have other settings than most replicas of their revision"
              description: >-
                r2 differs in 2 setting(s). r5 differs in 1 setting(s).
              dashboard_url: /d/decodewatch-fleet?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchreplicasdiffer
      - {eval_time: 80m, alertname: DecodewatchReplicasDiffer, exp_alerts: []}

  - name: one cluster loses its daemon, and is forgotten after a day
    interval: 1m
    input_series:
      - {series: 'decodewatch_build_info{cluster="eu",job="decodewatch",instance="a"}', values: 1x4 stale}
      - {series: 'decodewatch_build_info{cluster="us",job="decodewatch",instance="a"}', values: 1x1460}
    alert_rule_test:
      - eval_time: 12m
        alertname: DecodewatchAbsent
        exp_alerts:
          - exp_labels: {severity: critical, cluster: eu}
            exp_annotations:
              summary: "No decodewatch is found in eu, so regressions go unseen"
              description: >-
                No other alert of decodewatch can be trusted.
                If it was removed on purpose, silence this alert for a day, after which the cluster is forgotten.
              dashboard_url: /d/decodewatch-prober?var-job=decodewatch&var-cluster=eu
              runbook_url: docs/runbooks.md#decodewatchabsent
      - {eval_time: 24h10m, alertname: DecodewatchAbsent, exp_alerts: []}

  - name: there has never been a daemon
    interval: 1m
    promql_expr_test:
      - eval_time: 6m
        expr: count(ALERTS{alertname="DecodewatchAbsent",alertstate="firing"})
        exp_samples: [{labels: "{}", value: 1}]

  - name: wrong words link to the dashboard of speech, with the namespace, an external cluster and a trace
    interval: 1m
    external_labels: {cluster: eu}
    input_series:
      - {series: 'decodewatch_target_labels{job="decodewatch",instance="a",target="voice",namespace="prod"}', values: 1x20}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="voice",namespace="prod",cause="more_bad_answers",level="page",output="speech"}', values: 0.3x20}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="voice",namespace="prod",cause="more_bad_answers",level="page"}', values: 0x20}
      - {series: 'decodewatch_finding_trace_info{job="decodewatch",instance="a",target="voice",namespace="prod",cause="more_bad_answers",trace_id="4bf92f3577b34da6a3ce929d0e0e4736"}', values: 1x20}
      - {series: 'decodewatch_regression{job="decodewatch",instance="a",target="voice",namespace="prod",workload="tts",signal="word_errors"}', values: 1x20}
      - {series: 'decodewatch_signal_change_ratio{job="decodewatch",instance="a",target="voice",namespace="prod",workload="tts",signal="word_errors"}', values: 0.3x20}
      - {series: 'decodewatch_finding_alert_ratio{job="decodewatch",instance="a",target="voice",namespace="prod",cause="first_token_later",level="page",output="speech"}', values: 0.5x20}
      - {series: 'decodewatch_finding_since_timestamp_seconds{job="decodewatch",instance="a",target="voice",namespace="prod",cause="first_token_later",level="page"}', values: 0x20}
    alert_rule_test:
      - eval_time: 5m
        alertname: DecodewatchBadAnswersRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, namespace: prod, target: voice, cause: more_bad_answers}
            exp_annotations:
              summary: "The speech of voice has more wrong words or bad audio than normal, by 30 percentage points"
              description: >-
                Since 1970-01-01 00:00:00 +0000 UTC, on 1 replica(s): a. tts: word_errors 30% worse.
                A probe's trace id is 4bf92f3577b34da6a3ce929d0e0e4736.
              dashboard_url: /d/decodewatch-speech?var-target=voice&var-job=decodewatch&var-namespace=prod&var-cluster=eu
              runbook_url: docs/runbooks.md#decodewatchbadanswersregressed
      - eval_time: 5m
        alertname: DecodewatchTtftRegressed
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, namespace: prod, target: voice, cause: first_token_later}
            exp_annotations:
              summary: "The first audio of voice comes 50% later than normal"
              description: "Since 1970-01-01 00:00:00 +0000 UTC, on 1 replica(s): a."
              dashboard_url: /d/decodewatch-speech?var-target=voice&var-job=decodewatch&var-namespace=prod&var-cluster=eu
              runbook_url: docs/runbooks.md#decodewatchttftregressed
