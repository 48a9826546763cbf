# promtool test rules deploy/prometheus/rollouts.test.yml
#
# A series' values are four minutes apart. A step takes 18 ms on an idle good revision, and 0.2 ms more for each request.
rule_files: [rules.yml]
evaluation_interval: 4m
group_eval_order: [decodewatch-findings, decodewatch-rollouts]

tests:
  - name: an idle revision that is slower than the busy one before it alerts for a week, until it is rolled back
    interval: 4m
    input_series:
      # Revision a on pod a1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a1",target="chat"}', values: 0x9 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="a1",target="chat",revision="a",version="0.35"}', values: 1x9 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="a1",target="chat",revision="a"}', values: 0x9 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode"}', values: 50x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="mean",input="constant"}', values: 0.022x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="load",input="constant"}', values: 1x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="load",input="load_1"}', values: 20x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="value",input="constant"}', values: 0.018x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="value",input="load_1"}', values: 0.0002x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="error",input="constant"}', values: 0.0002x9 stale}
      # Revision b on pod b1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="b1",target="chat"}', values: _x20 0x2559 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="b1",target="chat",revision="b",version="0.35"}', values: _x20 1x2559 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="b1",target="chat",revision="b"}', values: _x20 4800x2559 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode"}', values: _x20 50x2559 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="mean",input="constant"}', values: _x20 0.0212x2559 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="load",input="constant"}', values: _x20 1x2559 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="load",input="load_1"}', values: _x20 0x2559 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="value",input="constant"}', values: _x20 0.0212x2559 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="value",input="load_1"}', values: _x20 0.0002x2559 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="error",input="constant"}', values: _x20 0.0002x2559 stale}
      # Revision a on pod a2
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a2",target="chat"}', values: _x2578 0x19 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="a2",target="chat",revision="a",version="0.35"}', values: _x2578 1x19 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="a2",target="chat",revision="a"}', values: _x2578 618720x19 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="a2",target="chat",revision="a",signal="decode"}', values: _x2578 50x19 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a2",target="chat",revision="a",signal="decode",part="mean",input="constant"}', values: _x2578 0.018x19 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a2",target="chat",revision="a",signal="decode",part="load",input="constant"}', values: _x2578 1x19 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a2",target="chat",revision="a",signal="decode",part="load",input="load_1"}', values: _x2578 0x19 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a2",target="chat",revision="a",signal="decode",part="value",input="constant"}', values: _x2578 0.018x19 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a2",target="chat",revision="a",signal="decode",part="value",input="load_1"}', values: _x2578 0.0002x19 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a2",target="chat",revision="a",signal="decode",part="error",input="constant"}', values: _x2578 0.0002x19 stale}
    alert_rule_test:
      - {eval_time: 76m, alertname: DecodewatchRolloutSlower, exp_alerts: []}
      - eval_time: 104m
        alertname: DecodewatchRolloutSlower
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, revision: b, old_revision: a}
            exp_annotations:
              summary: "Revision b of chat is 15% slower than revision a"
              description: "All decoding is 15% slower at the same load. Pods: b1 (version 0.35)."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchrolloutslower
      - eval_time: 171h
        alertname: DecodewatchRolloutSlower
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, revision: b, old_revision: a}
            exp_annotations:
              summary: "Revision b of chat is 15% slower than revision a"
              description: "All decoding is 15% slower at the same load. Pods: b1 (version 0.35)."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchrolloutslower
      - {eval_time: 172h20m, alertname: DecodewatchRolloutSlower, exp_alerts: []}

  - name: a busier revision is not slower, and two slow ones in a row are both held against the last good one
    interval: 4m
    input_series:
      # Revision a on pod a1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a1",target="chat"}', values: 0x5 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="a1",target="chat",revision="a",version="0.35"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="a1",target="chat",revision="a"}', values: 0x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode"}', values: 50x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="mean",input="constant"}', values: 0.018x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="load",input="constant"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="load",input="load_1"}', values: 0x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="value",input="constant"}', values: 0.018x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="value",input="load_1"}', values: 0.0002x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="error",input="constant"}', values: 0.0002x5 stale}
      # Revision b on pod b1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="b1",target="chat"}', values: _x5 0x5 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="b1",target="chat",revision="b",version="0.35"}', values: _x5 1x5 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="b1",target="chat",revision="b"}', values: _x5 1200x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode"}', values: _x5 50x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="mean",input="constant"}', values: _x5 0.024x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="load",input="constant"}', values: _x5 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="load",input="load_1"}', values: _x5 30x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="value",input="constant"}', values: _x5 0.018x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="value",input="load_1"}', values: _x5 0.0002x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="error",input="constant"}', values: _x5 0.0002x5 stale}
      # Revision c on pod c1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="c1",target="chat"}', values: _x10 0x5 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="c1",target="chat",revision="c",version="0.35"}', values: _x10 1x5 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="c1",target="chat",revision="c"}', values: _x10 2400x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode"}', values: _x10 50x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="mean",input="constant"}', values: _x10 0.025x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="load",input="constant"}', values: _x10 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="load",input="load_1"}', values: _x10 10x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="value",input="constant"}', values: _x10 0.023x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="value",input="load_1"}', values: _x10 0.0002x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="error",input="constant"}', values: _x10 0.0002x5 stale}
      # Revision d on pod d1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="d1",target="chat"}', values: _x15 0x9 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="d1",target="chat",revision="d",version="0.35"}', values: _x15 1x9 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="d1",target="chat",revision="d"}', values: _x15 3600x9 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="d1",target="chat",revision="d",signal="decode"}', values: _x15 50x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="d1",target="chat",revision="d",signal="decode",part="mean",input="constant"}', values: _x15 0.025x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="d1",target="chat",revision="d",signal="decode",part="load",input="constant"}', values: _x15 1x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="d1",target="chat",revision="d",signal="decode",part="load",input="load_1"}', values: _x15 10x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="d1",target="chat",revision="d",signal="decode",part="value",input="constant"}', values: _x15 0.023x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="d1",target="chat",revision="d",signal="decode",part="value",input="load_1"}', values: _x15 0.0002x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="d1",target="chat",revision="d",signal="decode",part="error",input="constant"}', values: _x15 0.0002x9 stale}
    alert_rule_test:
      - {eval_time: 36m, alertname: DecodewatchRolloutSlower, exp_alerts: []}
      - eval_time: 48m
        alertname: DecodewatchRolloutSlower
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, revision: c, old_revision: b}
            exp_annotations:
              summary: "Revision c of chat is 20% slower than revision b"
              description: "All decoding is 20% slower at the same load. Pods: c1 (version 0.35)."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchrolloutslower
      - eval_time: 88m
        alertname: DecodewatchRolloutSlower
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, revision: d, old_revision: b}
            exp_annotations:
              summary: "Revision d of chat is 20% slower than revision b"
              description: "All decoding is 20% slower at the same load. Pods: d1 (version 0.35)."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchrolloutslower

  - name: an acceptance outlives its pod, and the next revision is held against the accepted one
    interval: 4m
    input_series:
      # Revision a on pod a1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a1",target="chat"}', values: 0x5 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="a1",target="chat",revision="a",version="0.35"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="a1",target="chat",revision="a"}', values: 0x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode"}', values: 50x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="mean",input="constant"}', values: 0.02x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="load",input="constant"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="load",input="load_1"}', values: 10x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="value",input="constant"}', values: 0.018x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="value",input="load_1"}', values: 0.0002x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="error",input="constant"}', values: 0.0002x5 stale}
      # Revision b on pod b1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="b1",target="chat"}', values: _x5 0x5 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="b1",target="chat",revision="b",version="0.35"}', values: _x5 1x5 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="b1",target="chat",revision="b"}', values: _x5 1200x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode"}', values: _x5 50x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="mean",input="constant"}', values: _x5 0.025x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="load",input="constant"}', values: _x5 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="load",input="load_1"}', values: _x5 10x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="value",input="constant"}', values: _x5 0.023x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="value",input="load_1"}', values: _x5 0.0002x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="error",input="constant"}', values: _x5 0.0002x5 stale}
      - {series: 'decodewatch_revision_accepted{job="decodewatch",instance="b1",target="chat",revision="b"}', values: _x8 1x2 stale}
      # Revision b on pod b2
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="b2",target="chat"}', values: _x10 0x7 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="b2",target="chat",revision="b",version="0.35"}', values: _x10 1x7 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="b2",target="chat",revision="b"}', values: _x10 2400x7 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="b2",target="chat",revision="b",signal="decode"}', values: _x10 50x7 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b2",target="chat",revision="b",signal="decode",part="mean",input="constant"}', values: _x10 0.025x7 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b2",target="chat",revision="b",signal="decode",part="load",input="constant"}', values: _x10 1x7 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b2",target="chat",revision="b",signal="decode",part="load",input="load_1"}', values: _x10 10x7 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b2",target="chat",revision="b",signal="decode",part="value",input="constant"}', values: _x10 0.023x7 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b2",target="chat",revision="b",signal="decode",part="value",input="load_1"}', values: _x10 0.0002x7 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b2",target="chat",revision="b",signal="decode",part="error",input="constant"}', values: _x10 0.0002x7 stale}
      # Revision c on pod c1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="c1",target="chat"}', values: _x17 0x9 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="c1",target="chat",revision="c",version="0.35"}', values: _x17 1x9 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="c1",target="chat",revision="c"}', values: _x17 4080x9 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode"}', values: _x17 50x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="mean",input="constant"}', values: _x17 0.025x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="load",input="constant"}', values: _x17 1x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="load",input="load_1"}', values: _x17 10x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="value",input="constant"}', values: _x17 0.023x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="value",input="load_1"}', values: _x17 0.0002x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="error",input="constant"}', values: _x17 0.0002x9 stale}
    alert_rule_test:
      - eval_time: 28m
        alertname: DecodewatchRolloutSlower
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, revision: b, old_revision: a}
            exp_annotations:
              summary: "Revision b of chat is 20% slower than revision a"
              description: "All decoding is 20% slower at the same load. Pods: b1 (version 0.35)."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchrolloutslower
      - {eval_time: 60m, alertname: DecodewatchRolloutSlower, exp_alerts: []}
      - {eval_time: 100m, alertname: DecodewatchRolloutSlower, exp_alerts: []}

  - name: a revision that is replaced before it is proven slower is not the one that the next is held against
    interval: 4m
    input_series:
      # Revision a on pod a1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a1",target="chat"}', values: 0x5 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="a1",target="chat",revision="a"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="a1",target="chat",revision="a"}', values: 0x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode"}', values: 50x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="mean",input="constant"}', values: 0.018x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="load",input="constant"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="value",input="constant"}', values: 0.018x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="error",input="constant"}', values: 0.0002x5 stale}
      # Revision b on pod b1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="b1",target="chat"}', values: _x5 0x5 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="b1",target="chat",revision="b"}', values: _x5 1x5 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="b1",target="chat",revision="b"}', values: _x5 1200x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode"}', values: _x5 50x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="mean",input="constant"}', values: _x5 0.021x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="load",input="constant"}', values: _x5 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="value",input="constant"}', values: _x5 0.021x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="error",input="constant"}', values: _x5 0.001x5 stale}
      # Revision c on pod c1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="c1",target="chat"}', values: _x10 0x5 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="c1",target="chat",revision="c"}', values: _x10 1x5 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="c1",target="chat",revision="c"}', values: _x10 2400x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode"}', values: _x10 50x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="mean",input="constant"}', values: _x10 0.021x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="load",input="constant"}', values: _x10 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="value",input="constant"}', values: _x10 0.021x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="error",input="constant"}', values: _x10 0.0002x5 stale}
    alert_rule_test:
      - {eval_time: 36m, alertname: DecodewatchRolloutSlower, exp_alerts: []}
    promql_expr_test:
      - expr: count by (revision, old_revision) (ALERTS{alertname="DecodewatchRolloutSlower"})
        eval_time: 52m
        exp_samples: [{labels: '{revision="c",old_revision="a"}', value: 1}]

  - name: a burst that takes 12% longer is within its limit, and one that takes twice as long alerts although lone requests are as fast
    interval: 4m
    input_series:
      # Revision a on pod a1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a1",target="chat"}', values: 0x5 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="a1",target="chat",revision="a"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="a1",target="chat",revision="a"}', values: 0x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="a1",target="chat",revision="a",signal="overhead"}', values: 50x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="overhead",part="mean",input="constant"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="overhead",part="load",input="constant"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="overhead",part="value",input="constant"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="overhead",part="error",input="constant"}', values: 0.005x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="a1",target="chat",revision="a",signal="batch_overhead"}', values: 2x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="batch_overhead",part="mean",input="constant"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="batch_overhead",part="load",input="constant"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="batch_overhead",part="value",input="constant"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="batch_overhead",part="error",input="constant"}', values: 0.005x5 stale}
      # Revision b on pod b1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="b1",target="chat"}', values: _x5 0x5 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="b1",target="chat",revision="b"}', values: _x5 1x5 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="b1",target="chat",revision="b"}', values: _x5 1200x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="b1",target="chat",revision="b",signal="overhead"}', values: _x5 50x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="overhead",part="mean",input="constant"}', values: _x5 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="overhead",part="load",input="constant"}', values: _x5 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="overhead",part="value",input="constant"}', values: _x5 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="overhead",part="error",input="constant"}', values: _x5 0.005x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="b1",target="chat",revision="b",signal="batch_overhead"}', values: _x5 2x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="batch_overhead",part="mean",input="constant"}', values: _x5 1.12x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="batch_overhead",part="load",input="constant"}', values: _x5 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="batch_overhead",part="value",input="constant"}', values: _x5 1.12x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="batch_overhead",part="error",input="constant"}', values: _x5 0.005x5 stale}
      # Revision c on pod c1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="c1",target="chat"}', values: _x10 0x5 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="c1",target="chat",revision="c"}', values: _x10 1x5 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="c1",target="chat",revision="c"}', values: _x10 2400x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="c1",target="chat",revision="c",signal="overhead"}', values: _x10 50x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="overhead",part="mean",input="constant"}', values: _x10 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="overhead",part="load",input="constant"}', values: _x10 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="overhead",part="value",input="constant"}', values: _x10 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="overhead",part="error",input="constant"}', values: _x10 0.005x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="c1",target="chat",revision="c",signal="batch_overhead"}', values: _x10 2x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="batch_overhead",part="mean",input="constant"}', values: _x10 2.24x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="batch_overhead",part="load",input="constant"}', values: _x10 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="batch_overhead",part="value",input="constant"}', values: _x10 2.24x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="batch_overhead",part="error",input="constant"}', values: _x10 0.005x5 stale}
    alert_rule_test:
      - {eval_time: 36m, alertname: DecodewatchRolloutSlower, exp_alerts: []}
      - eval_time: 52m
        alertname: DecodewatchRolloutSlower
        exp_alerts:
          - exp_labels: {severity: critical, job: decodewatch, target: chat, revision: c, old_revision: b}
            exp_annotations:
              summary: "Revision c of chat is 50% slower than revision b"
              description: "Constrained decoding is 50% slower at a batch of 32. Pods: c1."
              dashboard_url: /d/decodewatch-structured?var-target=chat&var-job=decodewatch
              runbook_url: docs/runbooks.md#decodewatchrolloutslower

  - name: a revision that is rolled back to is the new one while both run, and the next is compared with it
    interval: 4m
    input_series:
      # Revision a on pod a1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a1",target="chat"}', values: 0x5 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="a1",target="chat",revision="a"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="a1",target="chat",revision="a"}', values: 0x5 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode"}', values: 50x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="mean",input="constant"}', values: 0.018x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="load",input="constant"}', values: 1x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="value",input="constant"}', values: 0.018x5 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a1",target="chat",revision="a",signal="decode",part="error",input="constant"}', values: 0.0002x5 stale}
      # Revision b on pod b1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="b1",target="chat"}', values: _x5 0x12 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="b1",target="chat",revision="b"}', values: _x5 1x12 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="b1",target="chat",revision="b"}', values: _x5 1200x12 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode"}', values: _x5 50x12 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="mean",input="constant"}', values: _x5 0.018x12 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="load",input="constant"}', values: _x5 1x12 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="value",input="constant"}', values: _x5 0.018x12 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="b1",target="chat",revision="b",signal="decode",part="error",input="constant"}', values: _x5 0.0002x12 stale}
      # Revision a on pod a2
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="a2",target="chat"}', values: _x11 0x10 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="a2",target="chat",revision="a"}', values: _x11 1x10 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="a2",target="chat",revision="a"}', values: _x11 2640x10 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="a2",target="chat",revision="a",signal="decode"}', values: _x11 50x10 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a2",target="chat",revision="a",signal="decode",part="mean",input="constant"}', values: _x11 0.018x10 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a2",target="chat",revision="a",signal="decode",part="load",input="constant"}', values: _x11 1x10 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a2",target="chat",revision="a",signal="decode",part="value",input="constant"}', values: _x11 0.018x10 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="a2",target="chat",revision="a",signal="decode",part="error",input="constant"}', values: _x11 0.0002x10 stale}
      # Revision c on pod c1
      - {series: 'decodewatch_target_paused{job="decodewatch",instance="c1",target="chat"}', values: _x21 0x9 stale}
      - {series: 'decodewatch_target_info{job="decodewatch",instance="c1",target="chat",revision="c"}', values: _x21 1x9 stale}
      - {series: 'decodewatch_revision_start_timestamp_seconds{job="decodewatch",instance="c1",target="chat",revision="c"}', values: _x21 5040x9 stale}
      - {series: 'decodewatch_revision_rounds{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode"}', values: _x21 50x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="mean",input="constant"}', values: _x21 0.024x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="load",input="constant"}', values: _x21 1x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="value",input="constant"}', values: _x21 0.024x9 stale}
      - {series: 'decodewatch_revision_fit{job="decodewatch",instance="c1",target="chat",revision="c",signal="decode",part="error",input="constant"}', values: _x21 0.0002x9 stale}
    promql_expr_test:
      - expr: count by (revision, old_revision) (workload:decodewatch_rollout_time:ratio)
        eval_time: 40m
        exp_samples: [{labels: '{revision="b",old_revision="a"}', value: 1}]
      - expr: count by (revision, old_revision) (workload:decodewatch_rollout_time:ratio)
        eval_time: 60m
        exp_samples: [{labels: '{revision="a",old_revision="b"}', value: 1}]
      - expr: count by (revision, old_revision) (count_over_time(ALERTS{alertname="DecodewatchRolloutSlower"}[2h]))
        eval_time: 104m
        exp_samples: [{labels: '{revision="c",old_revision="a"}', value: 1}]
