# Generated from rules.yml by grafana/generate.py. Add the labels that your Prometheus's ruleSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: decodewatch
  labels:
    app.kubernetes.io/name: decodewatch
spec:
  # Recording rules and alerts for decodewatch, for Prometheus 2.42 or later. See docs/dashboards.md.
  #
  # An alert stands for a whole target, however many workloads, replicas and daemons show it. Joins keep `instance`,
  # because sidecars share a target's name and have no replica. Links start with the external labels `grafana_url` and
  # `decodewatch_docs_url`, and are relative without them.
  groups:
    - name: decodewatch-findings
      rules:
        # The daemon has already weighed the evidence, so these alerts do not wait. They linger, so that a restart of the
        # daemon is not a second page. A finding with no size is NaN here, which the summaries leave out.
        - record: target_cause:decodewatch_finding_change_ratio:max
          expr: |
            max by (job, namespace, target, cause) (
              (decodewatch_finding_change_ratio{level="page"} or decodewatch_finding{level="page"} * NaN)
              unless on (job, instance, target, replica) decodewatch_target_paused == 1
            )

        - alert: DecodewatchConstrainedDecodingRegressed
          expr: round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="constraints_slower"})
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              Constrained decoding on {{ $labels.target }} is {{ if eq $value $value }}{{ $value }}% {{ end }}slower than normal
            description: &evidence >-
              {{- $of := printf "job=%q,namespace=%q,target=%q" $labels.job $labels.namespace $labels.target -}}
              {{- $signal := "decode|rtf" -}}
              {{- if eq $labels.cause "constraints_slower" }}{{ $signal = "overhead" }}{{ end -}}
              {{- if eq $labels.cause "first_token_later" "compile_slower" }}{{ $signal = "ttft" }}{{ end -}}
              {{- $since := printf "decodewatch_finding_since_timestamp_seconds{%s,cause=%q}" $of $labels.cause -}}
              {{- range query (printf "floor(min(%s))" $since) }}Since {{ humanizeTimestamp .Value }}{{ end -}}
              {{- range query (printf "count(%s)" $since) }}, on {{ .Value }} replica(s).{{ end -}}
              {{- $regressed := printf "decodewatch_regression{%s,signal=~%q} == 1" $of $signal -}}
              {{- $worst := printf "topk(5, 100 * max by (workload, signal) (decodewatch_signal_change_ratio and %s))" $regressed -}}
              {{- range query $worst | sortByLabel "workload" }}
              {{ .Labels.workload }}: {{ .Labels.signal }} {{ printf "%.0f" .Value }}% worse.
              {{- end }}
            dashboard_url: &structured '{{ $externalLabels.grafana_url }}/d/decodewatch-structured?var-target={{ urlquery $labels.target }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchconstraineddecodingregressed'

        - alert: DecodewatchDecodingRegressed
          expr: round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="decoding_slower"})
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              All decoding on {{ $labels.target }} is {{ if eq $value $value }}{{ $value }}% {{ end }}slower than normal
            description: *evidence
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchdecodingregressed'

        - alert: DecodewatchTtftRegressed
          expr: round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="first_token_later"})
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              The first output of {{ $labels.target }} comes {{ if eq $value $value }}{{ $value }}% {{ end }}later than normal
            description: *evidence
            dashboard_url: &latency '{{ $externalLabels.grafana_url }}/d/decodewatch-latency?var-target={{ urlquery $labels.target }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchttftregressed'

        - alert: DecodewatchCompileRegressed
          expr: round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="compile_slower"})
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              Preparing a constraint on {{ $labels.target }} takes {{ if eq $value $value }}{{ $value }}% {{ end }}longer than normal
            description: *evidence
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchcompileregressed'

        - alert: DecodewatchSpeechRegressed
          expr: round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="speech_slower"})
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              Speech on {{ $labels.target }} takes {{ if eq $value $value }}{{ $value }}% {{ end }}longer than normal
            description: *evidence
            dashboard_url: &speech '{{ $externalLabels.grafana_url }}/d/decodewatch-speech?var-target={{ urlquery $labels.target }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchspeechregressed'

        - alert: DecodewatchSlowReplica
          expr: round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="slow_replica"})
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              A replica of {{ $labels.target }} is {{ if eq $value $value }}{{ $value }}% {{ end }}slower than its peers
            description: *evidence
            dashboard_url: &fleet '{{ $externalLabels.grafana_url }}/d/decodewatch-fleet?var-target={{ urlquery $labels.target }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchslowreplica'

        - alert: DecodewatchServerBottleneck
          expr: round(100 * target_cause:decodewatch_finding_change_ratio:max{cause=~"cpu_saturated|gpu_inefficient"})
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              Constrained decoding on {{ $labels.target }} is {{ if eq $value $value }}{{ $value }}% {{ end }}slower than free text,
              with the {{ if eq $labels.cause "cpu_saturated" }}CPU saturated{{ else }}GPU busy{{ end }}
            description: *evidence
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchserverbottleneck'

        - alert: DecodewatchEnforcementLost
          expr: round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="not_enforced"})
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.target }} no longer enforces constraints of these kinds:
              {{- $of := printf "job=%q,namespace=%q,target=%q" $labels.job $labels.namespace $labels.target -}}
              {{- range query (printf "count by (kind) (decodewatch_constraint_enforced{%s} == 0)" $of) | sortByLabel "kind" }}
              {{ .Labels.kind }}{{ end }}
            description: *evidence
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchenforcementlost'

    - name: decodewatch-limits
      rules:
        # The worst workload and replica. The daemon smooths a level over rounds, so one bad round does not move it.
        - record: target_signal:decodewatch_signal_level:max
          expr: |
            max by (job, namespace, target, signal) (
              decodewatch_signal_level{signal=~"overhead|rtf"}
              unless on (job, instance, target, replica) decodewatch_target_paused == 1
            )

        - alert: DecodewatchOverheadHigh
          expr: round(100 * (target_signal:decodewatch_signal_level:max{signal="overhead"} > 0.5))
          for: 15m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              A constraint costs {{ $value }}% of the decode speed of {{ $labels.target }}, which is over the ceiling
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchoverheadhigh'

        - alert: DecodewatchSpeechNearRealTime
          expr: target_signal:decodewatch_signal_level:max{signal="rtf"} > 0.8
          for: 15m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              Speech on {{ $labels.target }} has little headroom: its real-time factor is {{ printf "%.2f" $value }}
            dashboard_url: *speech
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchspeechnearrealtime'

        - alert: DecodewatchSpeechBehindRealTime
          expr: target_signal:decodewatch_signal_level:max{signal="rtf"} >= 1
          for: 5m
          keep_firing_for: 3m
          labels: {severity: critical}
          annotations:
            summary: >-
              Speech on {{ $labels.target }} is slower than real time: its real-time factor is {{ printf "%.2f" $value }}
            dashboard_url: *speech
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchspeechbehindrealtime'

        # Half an hour holds three rounds even at one in ten minutes.
        - alert: DecodewatchViolations
          expr: |
            round(sum by (job, namespace, target) (
              increase(decodewatch_conformance_checks_total{result="violated"}[30m])
              unless on (job, instance, target, replica) decodewatch_target_paused == 1
            )) >= 3
          keep_firing_for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} answers of {{ $labels.target }} broke their constraint, or were silent, in 30 minutes
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchviolations'

        - alert: DecodewatchAudioUnderruns
          expr: |
            round(100 * (
              sum by (job, namespace, target) (
                increase(decodewatch_audio_underruns_total[30m])
                unless on (job, instance, target, replica) decodewatch_target_paused == 1
              ) > 2.5
            ) / sum by (job, namespace, target) (increase(decodewatch_requests_total{kind="tts",outcome="ok"}[30m]))) >= 5
          keep_firing_for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }}% of the spoken replies of {{ $labels.target }} left the player waiting, in 30 minutes
            dashboard_url: *speech
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchaudiounderruns'

    - name: decodewatch-availability
      rules:
        # `for` cannot follow a schedule, so this rule keeps its own first value for as long as the replica is down.
        - record: replica:decodewatch_down_since:timestamp_seconds
          expr: |
            ((replica:decodewatch_down_since:timestamp_seconds and decodewatch_target_up == 0) or timestamp(decodewatch_target_up == 0))
            unless decodewatch_target_paused == 1

        # Down for at least two rounds in a row.
        - record: replica:decodewatch_outage:seconds
          expr: |
            time() - replica:decodewatch_down_since:timestamp_seconds
            and on (job, instance, target, replica) (
              time() - replica:decodewatch_down_since:timestamp_seconds - 120
              > on (job, instance, target, replica) 1.5 * min by (job, instance, target, replica) (decodewatch_round_interval_seconds)
            )

        # A server that has not answered since the daemon found it has 20 minutes to load its model.
        - record: replica:decodewatch_outage_unless_starting:seconds
          expr: |
            replica:decodewatch_outage:seconds > 20 * 60
            or (replica:decodewatch_outage:seconds and on (job, instance, target, replica) decodewatch_requests_total{outcome="ok"} > 0)

        - alert: DecodewatchTargetDown
          expr: |
            round(max by (job, namespace, target) (replica:decodewatch_outage_unless_starting:seconds))
            unless on (job, namespace, target) (decodewatch_target_up == 1 unless decodewatch_target_paused == 1)
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.target }} has not answered for {{ humanizeDuration $value }}
            dashboard_url: *fleet
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchtargetdown'

        - alert: DecodewatchReplicaDown
          expr: |
            count by (job, namespace, target) (replica:decodewatch_outage_unless_starting:seconds)
            and on (job, namespace, target) (decodewatch_target_up == 1 unless decodewatch_target_paused == 1)
          for: 5m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} replica(s) of {{ $labels.target }} do not answer, while others do
            dashboard_url: *fleet
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchreplicadown'

        # An outage has its own alert, and a start is none, so neither burns the budget of good requests a second time.
        - record: replica:decodewatch_settled:bool
          expr: |
            (decodewatch_target_paused == bool 0) == 1
            and decodewatch_target_paused offset 15m
            unless max_over_time(replica:decodewatch_outage:seconds[15m])

        - record: target:decodewatch_bad_requests:ratio_rate5m
          expr: |
            1 - sum by (job, namespace, target) (
              rate(decodewatch_good_requests_total[5m]) and on (job, instance, target, replica) replica:decodewatch_settled:bool
            ) / (sum by (job, namespace, target) (
              rate(decodewatch_requests_total[5m]) and on (job, instance, target, replica) replica:decodewatch_settled:bool
            ) > 0)

        - record: target:decodewatch_bad_requests:ratio_rate15m
          expr: |
            1 - sum by (job, namespace, target) (
              rate(decodewatch_good_requests_total[15m]) and on (job, instance, target, replica) replica:decodewatch_settled:bool
            ) / (sum by (job, namespace, target) (
              rate(decodewatch_requests_total[15m]) and on (job, instance, target, replica) replica:decodewatch_settled:bool
            ) > 0)

        - record: target:decodewatch_bad_requests:ratio_rate1h
          expr: |
            1 - sum by (job, namespace, target) (
              rate(decodewatch_good_requests_total[1h]) and on (job, instance, target, replica) replica:decodewatch_settled:bool
            ) / (sum by (job, namespace, target) (
              rate(decodewatch_requests_total[1h]) and on (job, instance, target, replica) replica:decodewatch_settled:bool
            ) > 0)

        # The objective is 99% good requests; 14.4 times its budget spends 2% of a month's in an hour. The short window
        # widens if it holds no round. The last line asks for more than two rounds' worth of bad requests.
        - alert: DecodewatchGoodputBudgetBurn
          expr: |
            round(100 * (target:decodewatch_bad_requests:ratio_rate1h > 14.4 * (1 - 0.99)))
            and (target:decodewatch_bad_requests:ratio_rate5m or target:decodewatch_bad_requests:ratio_rate15m) > 14.4 * (1 - 0.99)
            and target:decodewatch_bad_requests:ratio_rate1h * max by (job, namespace, target) (increase(decodewatch_rounds_total[1h])) > 2.5
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $value }}% of the last hour's requests to {{ $labels.target }} failed, missed an SLO or broke a constraint
            dashboard_url: *latency
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchgoodputbudgetburn'

    - name: decodewatch-prober
      rules:
        # The offset keeps a rolling update, in which some pod is always starting, from looking like one long failure.
        - alert: DecodewatchAbsent
          expr: |
            count by (job, namespace) (up{job="decodewatch"} == 0 and up{job="decodewatch"} offset 2m == 0)
            or (0 * absent(decodewatch_build_info) unless on () up{job="decodewatch"} == 0)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ if $value }}{{ $value }} decodewatch daemon(s) cannot be scraped{{ else }}Prometheus finds no decodewatch{{ end }},
              so regressions go unseen
            dashboard_url: &prober '{{ $externalLabels.grafana_url }}/d/decodewatch-prober'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchabsent'

        # The latest of a series' last round, its first appearance, and the end of a pause or outage.
        - record: series:decodewatch_idle_since:timestamp_seconds
          expr: |
            (
              timestamp(decodewatch_round_interval_seconds)
              and on (job, instance, target, replica) (decodewatch_target_paused == 1 or decodewatch_target_up == 0)
            )
            or decodewatch_last_round_timestamp_seconds > series:decodewatch_idle_since:timestamp_seconds
            or (series:decodewatch_idle_since:timestamp_seconds and decodewatch_round_interval_seconds)
            or timestamp(decodewatch_round_interval_seconds)

        - alert: DecodewatchRoundsStale
          expr: |
            round(max by (job, namespace, target) (
              time() - series:decodewatch_idle_since:timestamp_seconds > 3 * decodewatch_round_interval_seconds + 5 * 60
            ))
          for: 2m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              A workload of {{ $labels.target }} has had no round for {{ humanizeDuration $value }}
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchroundsstale'

        - alert: DecodewatchProberStarved
          expr: |
            count by (job, namespace) (
              decodewatch_finding{cause="prober_starved"}
              unless on (job, instance, target, replica) decodewatch_target_paused == 1
            )
          for: 10m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              decodewatch is short of CPU, and discards the rounds of {{ $value }} replica(s)
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchproberstarved'

        - alert: DecodewatchBudgetSpent
          expr: |
            round(sum by (job, namespace, target) (
              increase(decodewatch_rounds_skipped_total{reason="budget"}[30m])
              unless on (job, instance, target, replica) decodewatch_target_paused == 1
            )) > 0
          labels: {severity: warning}
          annotations:
            summary: >-
              The day's tokens are spent: {{ $value }} round(s) of {{ $labels.target }} were skipped in 30 minutes
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchbudgetspent'

        - alert: DecodewatchProberAtLimit
          expr: |
            round(sum by (job, namespace) (increase(decodewatch_rounds_skipped_total{reason="prober_limit"}[15m]))) > 0
          labels: {severity: warning}
          annotations:
            summary: >-
              decodewatch ran out of file descriptors or memory, and skipped {{ $value }} round(s) in 15 minutes
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchproberatlimit'

        - alert: DecodewatchNoReplicas
          expr: |
            max by (job, namespace, target) (decodewatch_discovered_replicas) == 0
            unless on (job, namespace, target) decodewatch_target_paused == 1
          for: 5m
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              No replica of {{ $labels.target }} is listed, so it is down or goes unwatched
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchnoreplicas'

        - alert: DecodewatchDiscoveryFailing
          expr: count by (job, namespace, target) (decodewatch_discovery_up == 0)
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} daemon(s) cannot look up the replicas of {{ $labels.target }}
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchdiscoveryfailing'

        - alert: DecodewatchConfigRefused
          expr: count by (job, namespace) (decodewatch_config_last_reload_successful == 0)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} daemon(s) refused a new configuration, and still run the old one
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchconfigrefused'

        - alert: DecodewatchStoreFailing
          expr: count by (job, namespace) (decodewatch_store_up == 0)
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} daemon(s) cannot write their history, so a restart would lose what they have learned since
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchstorefailing'

        - alert: DecodewatchStoreDamaged
          expr: count by (job, namespace, part) (time() - decodewatch_store_lost_timestamp_seconds < 6 * 3600)
          labels: {severity: warning}
          annotations:
            summary: >-
              Damage to the history of {{ $value }} daemon(s) cost some of its {{ $labels.part }}
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchstoredamaged'
