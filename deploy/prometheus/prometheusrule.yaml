# Generated from rules.yml by grafana/generate.py. Add the labels that your Prometheus's ruleSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: decodewatch
  labels:
    app.kubernetes.io/name: decodewatch
spec:
  # Recording rules and alerts for decodewatch. See docs/alerts.md.
  #
  # An alert stands for a whole target, however many workloads, replicas and daemons show it. To mean the same on
  # Prometheus, VictoriaMetrics, Thanos and managed services, these rules keep to a common subset:
  # - Joins name their labels, because a ruler may add one to every recorded series. `instance` tells sidecars apart, and
  #   `target_replica` is `replica` under a name that Thanos and Mimir leave alone.
  # - An alert lingers through last_over_time, so a restart of the daemon is not a second page.
  # - No rule depends on the order of evaluation, or gives NaN.
  #
  # Links start with the external labels `grafana_url` and `decodewatch_docs_url`, and are relative without them.
  groups:
    - name: decodewatch-findings
      rules:
        # Every alert about a target is multiplied by this, to get the target's own labels. Labels that differ from pod to
        # pod are left out: add any that your scrapes attach, or else an alert starts again when a pod is replaced.
        - record: target:decodewatch_labels:info
          expr: |
            topk by (cluster, job, namespace, target) (1, group without (
              instance, pod, pod_name, pod_template_hash, node, replica, prometheus_replica,
              kubernetes_pod_name, controller_revision_hash, statefulset_kubernetes_io_pod_name, apps_kubernetes_io_pod_index
            ) (last_over_time(decodewatch_target_labels[10m])))
            or on (cluster, job, namespace, target) group by (cluster, job, namespace, target) (last_over_time(decodewatch_target_paused[10m]))

        # The daemon has already weighed the evidence, so these alerts do not wait. A finding with no size has the value 0,
        # which the summaries leave out.
        #
        # The description says when and where, what changed, which workloads are worse, and what users meet.
        # - The slowest mask leaves out a series whose free text has regressed too, because the free burst then does not
        #   show the forward pass.
        # - Each figure of the users is the worst replica's. They are "not affected" only if every replica with the finding
        #   says so.
        - alert: DecodewatchConstrainedDecodingRegressed
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="constraints_slower",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              Constrained decoding on {{ $labels.target }} is {{ if $value }}{{ $value }}% {{ end }}slower than normal
            description: &evidence >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- $signal := "decode|rtf" -}}
              {{- if eq $labels.cause "constraints_slower" }}{{ $signal = "overhead|batch_overhead" }}{{ end -}}
              {{- if eq $labels.cause "first_token_later" "compile_slower" }}{{ $signal = "ttft|first_audible" }}{{ end -}}
              {{- if eq $labels.cause "audio_length_changed" }}{{ $signal = "audio_length" }}{{ end -}}
              {{- if eq $labels.cause "more_bad_answers" }}{{ $signal = "bad_answers|word_errors" }}{{ end -}}
              {{- if eq $labels.cause "prefill_slower" }}{{ $signal = "prefill" }}{{ end -}}
              {{- if eq $labels.cause "prefix_cache_lost" }}{{ $signal = "prefix_cache" }}{{ end -}}
              {{- if eq $labels.cause "speculation_worse" }}{{ $signal = "tokens_per_step" }}{{ end -}}
              {{- if eq $labels.cause "requests_failing" "overloaded" "output_held_back" }}{{ $signal = "none" }}{{ end -}}
              {{- $finding := printf "%s,cause=%q" $of $labels.cause -}}
              {{- $since := printf "decodewatch_finding_since_timestamp_seconds{%s}" $finding -}}
              {{- if not (query $since) }}{{ $since = printf "last_over_time(%s[5m])" $since }}{{ end -}}
              {{- range query (printf "floor(min(%s))" $since) }}Since {{ humanizeTimestamp .Value }}{{ end -}}
              {{- range query (printf "count(%s)" $since) }}, on {{ .Value }}{{ end -}}
              {{- range query (printf "count(decodewatch_target_info{%s})" $of) }} of {{ .Value }}{{ end }} replica(s)
              {{- $info := printf "decodewatch_target_info{%s} and on (instance, replica, target_replica) %s" $of $since -}}
              {{- range query (printf "count by (revision) (%s) == scalar(count(%s))" $info $info) -}}
              {{- with .Labels.revision }}, all of revision {{ . }}{{ end }}{{ end -}}
              {{- range $i, $one := query (printf "topk(5, %s)" $since) | sortByLabel "instance" | sortByLabel "target_replica" -}}
              {{- if $i }},{{ else }}:{{ end }} {{ or .Labels.target_replica .Labels.pod .Labels.instance }}{{ end }}.
              {{- range query (printf "topk(1, count by (from, to) (last_over_time(decodewatch_finding_version_change_info{%s}[5m])))" $finding) }}
              The server went from version {{ .Labels.from }} to {{ .Labels.to }} at about that time.
              {{- end -}}
              {{- range query (printf "count(last_over_time(decodewatch_finding_server_change_info{%s,what='restart'}[5m]))" $finding) }}
              The server restarted.
              {{- end -}}
              {{- $changes := printf "count by (what, from, to) (last_over_time(decodewatch_finding_server_change_info{%s,what!='restart'}[5m]))" $finding -}}
              {{- range query (printf "topk(6, topk by (what) (1, %s))" $changes) | sortByLabel "what" }}
              {{ reReplaceAll "^the " "The " .Labels.what }} went from {{ .Labels.from }} to {{ .Labels.to }}.
              {{- end -}}
              {{- $series := "instance, replica, target_replica, probe, workload" -}}
              {{- $regressed := printf "decodewatch_regression{%s,signal=~%q} == 1" $of $signal -}}
              {{- $worst := printf "topk(5, 100 * max by (workload, signal) (decodewatch_signal_change_ratio{%s} and on (%s, signal) %s))" $of $series $regressed -}}
              {{- range query $worst | sortByLabel "workload" }}
              {{ .Labels.workload }}: {{ .Labels.signal }} {{ printf "%.0f" .Value }}% worse.
              {{- end -}}
              {{- if eq $labels.cause "constraints_slower" -}}
              {{- $alarm := "on (%s) decodewatch_regression{%s,signal=%q} == 1" -}}
              {{- $masks := printf "decodewatch_mask_seconds{%s} and %s unless %s" $of (printf $alarm $series $of "batch_overhead") (printf $alarm $series $of "decode") -}}
              {{- range query (printf "topk(1, %s)" $masks) }}
              One mask of {{ .Labels.workload }} takes {{ humanizeDuration .Value }}.
              {{- $same := printf "instance=%q,target_replica=%q,probe=%q,workload=%q" .Labels.instance .Labels.target_replica .Labels.probe .Labels.workload -}}
              {{- range query (printf "min(decodewatch_mask_headroom_requests{%s,%s})" $of $same) }}
              Masks outlast the forward pass above {{ .Value }} constrained requests.
              {{- end }}{{ end }}{{ end -}}
              {{- $risen := printf "topk by (figure) (1, decodewatch_finding_users_now{%s,figure!='tokens_per_step'})" $finding -}}
              {{- $fallen := printf "bottomk(1, decodewatch_finding_users_now{%s,figure='tokens_per_step'})" $finding -}}
              {{- range $now := query (printf "%s or %s" $risen $fallen) | sortByLabel "figure" -}}
              {{- $figure := .Labels.figure -}}
              {{- $same := printf "instance=%q,target_replica=%q,figure=%q" .Labels.instance .Labels.target_replica $figure -}}
              {{- range query (printf "min(decodewatch_finding_users_before{%s,%s})" $finding $same) }}
              Users'
              {{- if eq $figure "ttft_seconds" }} TTFT rose from {{ humanizeDuration .Value }} to {{ humanizeDuration $now.Value }}.
              {{- else if eq $figure "itl_seconds" }} ITL rose from {{ humanizeDuration .Value }} to {{ humanizeDuration $now.Value }}.
              {{- else if eq $figure "error_ratio" }} errors rose from {{ humanizePercentage .Value }} to {{ humanizePercentage $now.Value }}.
              {{- else if eq $figure "preemption_ratio" }} preemptions per request rose from {{ printf "%.2f to %.2f" .Value $now.Value }}.
              {{- else }} tokens a step fell from {{ printf "%.2f to %.2f" .Value $now.Value }}.
              {{- end }}{{ end }}{{ end -}}
              {{- range query (printf "count(decodewatch_finding_users_affected{%s} == 0) == count(%s)" $finding $since) }}
              Users are not affected yet.
              {{- end -}}
              {{- range query (printf "topk(1, decodewatch_finding_trace_info{%s})" $finding) }}
              A probe's trace id is {{ .Labels.trace_id }}.
              {{- end }}
            dashboard_url: &structured '{{ $externalLabels.grafana_url }}/d/decodewatch-structured?var-target={{ urlquery $labels.target }}&var-job={{ urlquery $labels.job }}{{ with $labels.namespace }}&var-namespace={{ urlquery . }}{{ end }}{{ with or $labels.cluster $externalLabels.cluster }}&var-cluster={{ urlquery . }}{{ end }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchconstraineddecodingregressed'

        - alert: DecodewatchDecodingRegressed
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="decoding_slower",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              All decoding on {{ $labels.target }} is {{ if $value }}{{ $value }}% {{ end }}slower than normal
            description: *evidence
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchdecodingregressed'

        - alert: DecodewatchTtftRegressed
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="first_token_later",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- $worst := query (printf "topk(1, last_over_time(decodewatch_finding_alert_ratio{%s,cause=%q,level='page'}[5m]))" $of $labels.cause) -}}
              {{- $speech := false }}{{ range $worst }}{{ $speech = eq .Labels.output "speech" }}{{ end -}}
              The first {{ if $speech }}audio{{ else }}output{{ end }} of {{ $labels.target }} comes {{ if $value }}{{ $value }}% {{ end }}later than normal
            description: *evidence
            dashboard_url: &latency_or_speech >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- $worst := query (printf "topk(1, last_over_time(decodewatch_finding_alert_ratio{%s,cause=%q,level='page'}[5m]))" $of $labels.cause) -}}
              {{- $speech := false }}{{ range $worst }}{{ $speech = eq .Labels.output "speech" }}{{ end -}}
              {{ $externalLabels.grafana_url }}/d/{{ if $speech }}decodewatch-speech{{ else }}decodewatch-latency{{ end }}?var-target={{ urlquery $labels.target }}&var-job={{ urlquery $labels.job }}{{ with $labels.namespace }}&var-namespace={{ urlquery . }}{{ end }}{{ with or $labels.cluster $externalLabels.cluster }}&var-cluster={{ urlquery . }}{{ end }}
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchttftregressed'

        - alert: DecodewatchCompileRegressed
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="compile_slower",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              Preparing a constraint on {{ $labels.target }} takes {{ if $value }}{{ $value }}% {{ end }}longer than normal
            description: *evidence
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchcompileregressed'

        - alert: DecodewatchBadAnswersRegressed
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="more_bad_answers",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- $worst := query (printf "topk(1, last_over_time(decodewatch_finding_alert_ratio{%s,cause=%q,level='page'}[5m]))" $of $labels.cause) -}}
              {{- $speech := false }}{{ range $worst }}{{ $speech = eq .Labels.output "speech" }}{{ end -}}
              {{ if $speech }}The speech of {{ $labels.target }} has more wrong words or bad audio{{ else }}{{ $labels.target }} gives more bad answers{{ end }}
              than normal{{ if $value }}, by {{ $value }} percentage points{{ end }}
            description: *evidence
            dashboard_url: >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- $worst := query (printf "topk(1, last_over_time(decodewatch_finding_alert_ratio{%s,cause=%q,level='page'}[5m]))" $of $labels.cause) -}}
              {{- $speech := false }}{{ range $worst }}{{ $speech = eq .Labels.output "speech" }}{{ end -}}
              {{ $externalLabels.grafana_url }}/d/{{ if $speech }}decodewatch-speech{{ else }}decodewatch-agents{{ end }}?var-target={{ urlquery $labels.target }}&var-job={{ urlquery $labels.job }}{{ with $labels.namespace }}&var-namespace={{ urlquery . }}{{ end }}{{ with or $labels.cluster $externalLabels.cluster }}&var-cluster={{ urlquery . }}{{ end }}
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchbadanswersregressed'

        - alert: DecodewatchPrefillRegressed
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="prefill_slower",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              Prefill on {{ $labels.target }} takes {{ if $value }}{{ $value }}% {{ end }}longer than normal
            description: *evidence
            dashboard_url: &agents '{{ $externalLabels.grafana_url }}/d/decodewatch-agents?var-target={{ urlquery $labels.target }}&var-job={{ urlquery $labels.job }}{{ with $labels.namespace }}&var-namespace={{ urlquery . }}{{ end }}{{ with or $labels.cluster $externalLabels.cluster }}&var-cluster={{ urlquery . }}{{ end }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchprefillregressed'

        - alert: DecodewatchPrefixCacheRegressed
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="prefix_cache_lost",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              The prefix cache of {{ $labels.target }} has stopped helping, so long prompts start {{ if $value }}{{ $value }}% {{ end }}later
            description: *evidence
            dashboard_url: *agents
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchprefixcacheregressed'

        - alert: DecodewatchSpeechRegressed
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="speech_slower",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              Speech on {{ $labels.target }} takes {{ if $value }}{{ $value }}% {{ end }}longer than normal
            description: *evidence
            dashboard_url: &speech '{{ $externalLabels.grafana_url }}/d/decodewatch-speech?var-target={{ urlquery $labels.target }}&var-job={{ urlquery $labels.job }}{{ with $labels.namespace }}&var-namespace={{ urlquery . }}{{ end }}{{ with or $labels.cluster $externalLabels.cluster }}&var-cluster={{ urlquery . }}{{ end }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchspeechregressed'

        - alert: DecodewatchSlowReplica
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="slow_replica",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              A replica of {{ $labels.target }} is {{ if $value }}{{ $value }}% {{ end }}slower than its peers
            description: *evidence
            dashboard_url: &fleet '{{ $externalLabels.grafana_url }}/d/decodewatch-fleet?var-target={{ urlquery $labels.target }}&var-job={{ urlquery $labels.job }}{{ with $labels.namespace }}&var-namespace={{ urlquery . }}{{ end }}{{ with or $labels.cluster $externalLabels.cluster }}&var-cluster={{ urlquery . }}{{ end }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchslowreplica'

        - alert: DecodewatchServerBottleneck
          expr: |
            topk by (cluster, job, namespace, target) (1, round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause=~"cpu_saturated|gpu_inefficient",level="page"}[5m])
            )))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              Constrained decoding on {{ $labels.target }} is {{ if $value }}{{ $value }}% {{ end }}slower than free text,
              with the {{ if eq $labels.cause "cpu_saturated" }}CPU saturated{{ else }}GPU busy{{ end }}
            description: *evidence
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchserverbottleneck'

        - alert: DecodewatchEnforcementLost
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="not_enforced",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.target }} no longer enforces constraints of these kinds:
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- range query (printf "count by (kind) (min_over_time(decodewatch_constraint_enforced{%s}[5m]) == 0)" $of) | sortByLabel "kind" }}
              {{ .Labels.kind }}{{ end }}
            description: *evidence
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchenforcementlost'

        # The summary names what failed in the last ten minutes, or in six hours where rounds are rarer than that.
        - alert: DecodewatchRequestsFailing
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="requests_failing",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              Requests to {{ $labels.target }} keep failing
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- $open := printf "last_over_time(decodewatch_finding_alert_ratio{%s,cause='requests_failing',level='page'}[5m])" $of -}}
              {{- $failed := "sum by (workload, outcome) (increase(decodewatch_requests_total{%s,outcome!='ok'}[%s]) > 0 and on (instance) %s)" -}}
              {{- $most := printf $failed $of "10m" $open -}}
              {{- if not (query $most) }}{{ $most = printf $failed $of "6h" $open }}{{ end -}}
              {{- range $i, $one := query (printf "topk(5, %s)" $most) | sortByLabel "outcome" | sortByLabel "workload" -}}
              {{- if $i }},{{ else }}:{{ end }} {{ .Labels.workload }} ({{ .Labels.outcome }}){{ end }}
            description: *evidence
            dashboard_url: *latency_or_speech
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchrequestsfailing'

        # The summary gives the longest queue, and the running requests of the same replica.
        - alert: DecodewatchOverloaded
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="overloaded",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.target }} is overloaded
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- $open := printf "decodewatch_finding_alert_ratio{%s,cause='overloaded'}" $of -}}
              {{- range query (printf "topk(1, decodewatch_server_waiting_requests{%s} and on (instance, replica, target_replica) %s)" $of $open) -}}
              : {{ printf "%.0f" .Value }} requests are waiting
              {{- range query (printf "max(decodewatch_server_running_requests{%s,instance=%q,target_replica=%q})" $of .Labels.instance .Labels.target_replica) }}
              and {{ printf "%.0f" .Value }} are running{{ end }}{{ end }}
            description: *evidence
            dashboard_url: &latency '{{ $externalLabels.grafana_url }}/d/decodewatch-latency?var-target={{ urlquery $labels.target }}&var-job={{ urlquery $labels.job }}{{ with $labels.namespace }}&var-namespace={{ urlquery . }}{{ end }}{{ with or $labels.cluster $externalLabels.cluster }}&var-cluster={{ urlquery . }}{{ end }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchoverloaded'

        - alert: DecodewatchSpeculationRegressed
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="speculation_worse",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              Speculative decoding on {{ $labels.target }} gives {{ if $value }}{{ $value }}% {{ end }}fewer tokens a step than normal
            description: *evidence
            dashboard_url: *latency
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchspeculationregressed'

        - alert: DecodewatchOutputHeldBack
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="output_held_back",level="page"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.target }} holds back the tokens of constrained replies instead of streaming them
            description: *evidence
            dashboard_url: *agents
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchoutputheldback'

        - alert: DecodewatchModelSlower
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="model_slower"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: warning}
          annotations:
            summary: >-
              Constrained decoding on {{ $labels.target }} is {{ $value }}% slower with its new model, against free text
            description: *evidence
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchmodelslower'

        - alert: DecodewatchAudioLengthChanged
          expr: |
            round(100 * max by (cluster, job, namespace, target, cause) (
              last_over_time(decodewatch_finding_alert_ratio{cause="audio_length_changed"}[5m])
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          labels: {severity: warning}
          annotations:
            summary: >-
              The length of the audio that {{ $labels.target }} makes for the same text has changed by {{ $value }}%
            description: *evidence
            dashboard_url: *speech
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchaudiolengthchanged'

        # The wait is long, because replicas with no revision differ for as long as a rollout takes.
        - alert: DecodewatchReplicasDiffer
          expr: |
            count by (cluster, job, namespace, target) (
              last_over_time(decodewatch_differing_settings[5m]) > 0
              unless on (cluster, job, namespace, target, instance) last_over_time(decodewatch_target_paused[5m]) == 1
            )
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} replica(s) of {{ $labels.target }} have other settings than most replicas of their revision
            description: >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- range $i, $one := query (printf "topk(5, last_over_time(decodewatch_differing_settings{%s}[5m]))" $of) | sortByLabel "instance" | sortByLabel "target_replica" -}}
              {{- if $i }} {{ end }}{{ or .Labels.target_replica .Labels.pod .Labels.instance }} differs in {{ .Value }} setting(s).{{ end }}
            dashboard_url: *fleet
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchreplicasdiffer'

    # A sidecar ends with its pod, so these rules compare each revision with the last good one. See docs/rollouts.md.
    #
    # A rule that keeps state reads its own last result, which carries it through up to six hours without a ruler. Any
    # other recorded series may be an evaluation old. So one rule chooses both revisions, and all that follows names them.
    - name: decodewatch-rollouts
      rules:
        # State. A target that has had no pod for 30 days is forgotten.
        - record: target:decodewatch_revision_seen:timestamp_seconds
          expr: |
            time() * group by (cluster, job, namespace, target) (decodewatch_revision_start_timestamp_seconds)
            or on (cluster, job, namespace, target) max by (cluster, job, namespace, target) (
              last_over_time(target:decodewatch_revision_seen:timestamp_seconds[6h]) > time() - 30 * 86400
            )

        # State: when each revision last began to run. One that had no pod five minutes ago begins again, as on a rollback.
        - record: revision:decodewatch_since:timestamp_seconds
          expr: |
            max by (cluster, job, namespace, target, revision) (
              last_over_time(revision:decodewatch_since:timestamp_seconds[6h])
              and on (cluster, job, namespace, target, revision) decodewatch_revision_start_timestamp_seconds
              and on (cluster, job, namespace, target, revision) decodewatch_revision_start_timestamp_seconds offset 5m
            )
            or on (cluster, job, namespace, target, revision)
            min by (cluster, job, namespace, target, revision) (decodewatch_revision_start_timestamp_seconds)
            or on (cluster, job, namespace, target, revision) topk by (cluster, job, namespace, target) (
              20, max by (cluster, job, namespace, target, revision) (last_over_time(revision:decodewatch_since:timestamp_seconds[6h]))
              and on (cluster, job, namespace, target) target:decodewatch_revision_seen:timestamp_seconds
            )

        # State.
        - record: revision:decodewatch_accepted:bool
          expr: |
            max by (cluster, job, namespace, target, revision) (decodewatch_revision_accepted)
            or on (cluster, job, namespace, target, revision) max by (cluster, job, namespace, target, revision) (
              last_over_time(revision:decodewatch_accepted:bool[6h])
              and on (cluster, job, namespace, target, revision) revision:decodewatch_since:timestamp_seconds
            )

        # The revisions that a later one can be compared with: those that were measured, and are not slower or were accepted.
        - record: revision:decodewatch_good_since:timestamp_seconds
          expr: |
            max by (cluster, job, namespace, target, revision) (revision:decodewatch_since:timestamp_seconds)
            and on (cluster, job, namespace, target, revision) last_over_time(revision:decodewatch_fit:mean{part="mean"}[6h])
            unless on (cluster, job, namespace, target, revision) (
              (
                last_over_time(revision_signal:decodewatch_slowdown:ratio[6h]) > 0
                or on (cluster, job, namespace, target, revision) last_over_time(revision:decodewatch_doubted:bool[6h]) == 1
              )
              unless on (cluster, job, namespace, target, revision) last_over_time(revision:decodewatch_accepted:bool[6h]) == 1
            )

        # State: the mean over a revision's pods, by their rounds. It is kept for the three latest good revisions.
        - record: revision:decodewatch_fit:mean
          expr: |
            sum by (cluster, job, namespace, target, revision, probe, workload, setup, signal, part, input) (
              decodewatch_revision_fit
              * on (cluster, job, namespace, target, revision, probe, workload, setup, signal, instance) group_left ()
              max by (cluster, job, namespace, target, revision, probe, workload, setup, signal, instance) (decodewatch_revision_rounds)
            )
            / on (cluster, job, namespace, target, revision, probe, workload, setup, signal) group_left ()
            sum by (cluster, job, namespace, target, revision, probe, workload, setup, signal) (decodewatch_revision_rounds)
            or on (cluster, job, namespace, target, revision, probe, workload, setup, signal)
            max by (cluster, job, namespace, target, revision, probe, workload, setup, signal, part, input) (
              last_over_time(revision:decodewatch_fit:mean[6h])
              and on (cluster, job, namespace, target, revision) topk by (cluster, job, namespace, target) (
                3, max by (cluster, job, namespace, target, revision) (revision:decodewatch_good_since:timestamp_seconds)
              )
            )

        # The fit of `old_revision`, which is the last good one before `revision`, the newest one that runs.
        - record: workload:decodewatch_old_fit:mean
          expr: |
            max by (cluster, job, namespace, target, old_revision, probe, workload, setup, signal, part, input) (
              label_replace(revision:decodewatch_fit:mean{part=~"value|error.*"}, "old_revision", "$1", "revision", "(.*)")
            )
            * on (cluster, job, namespace, target, old_revision) group_left (revision)
            group by (cluster, job, namespace, target, revision, old_revision) (topk by (cluster, job, namespace, target) (
              1, max by (cluster, job, namespace, target, old_revision) (label_replace(
                revision:decodewatch_since:timestamp_seconds
                and on (cluster, job, namespace, target, revision) revision:decodewatch_good_since:timestamp_seconds,
                "old_revision", "$1", "revision", "(.*)"
              ))
              < on (cluster, job, namespace, target) group_left (revision) topk by (cluster, job, namespace, target) (
                1, max by (cluster, job, namespace, target, revision) (revision:decodewatch_since:timestamp_seconds)
                and on (cluster, job, namespace, target, revision) decodewatch_revision_start_timestamp_seconds
                or on (cluster, job, namespace, target, revision)
                min by (cluster, job, namespace, target, revision) (decodewatch_revision_start_timestamp_seconds)
              )
            ))

        # time = new mean / expected, where expected = Σ old value × new load: what the old revision would do at that load.
        - record: workload:decodewatch_rollout_time:ratio
          expr: |
            max by (cluster, job, namespace, target, revision, probe, workload, setup, signal) (revision:decodewatch_fit:mean{part="mean"})
            / on (cluster, job, namespace, target, revision, probe, workload, setup, signal) group_right ()
            (sum by (cluster, job, namespace, target, revision, probe, workload, setup, signal, old_revision) (
              workload:decodewatch_old_fit:mean{part="value"}
              * on (cluster, job, namespace, target, revision, probe, workload, setup, signal, input) group_left ()
              max by (cluster, job, namespace, target, revision, probe, workload, setup, signal, input) (revision:decodewatch_fit:mean{part="load"})
            ) > 0)

        # score = (new mean − limit × expected) / standard error, where error² = Σ (Σ old error × new load)² + new error².
        # The limit is 3%, or for all decoding the 6% by which like machines differ. A burst's figure is the constrained
        # step over the free one at 32 requests. Its limit is 15%, because that figure is not corrected for load, and is
        # extrapolated from a smaller burst where masks show.
        - record: workload:decodewatch_rollout_excess:score
          expr: |
            (
              max by (cluster, job, namespace, target, revision, probe, workload, setup, signal) (revision:decodewatch_fit:mean{part="mean"})
              - on (cluster, job, namespace, target, revision, probe, workload, setup, signal) group_right ()
              (sum by (cluster, job, namespace, target, revision, probe, workload, setup, signal, old_revision) (
                (
                  1.03 * workload:decodewatch_old_fit:mean{part="value",signal="overhead"}
                  or on (signal) 1.15 * workload:decodewatch_old_fit:mean{part="value",signal="batch_overhead"}
                  or on (signal) 1.06 * workload:decodewatch_old_fit:mean{part="value",signal!~"overhead|batch_overhead"}
                )
                * on (cluster, job, namespace, target, revision, probe, workload, setup, signal, input) group_left ()
                max by (cluster, job, namespace, target, revision, probe, workload, setup, signal, input) (revision:decodewatch_fit:mean{part="load"})
              ) > 0)
            )
            / on (cluster, job, namespace, target, revision, probe, workload, setup, signal, old_revision) clamp_min(sqrt(
              sum by (cluster, job, namespace, target, revision, probe, workload, setup, signal, old_revision) (
                sum by (cluster, job, namespace, target, revision, probe, workload, setup, signal, old_revision, part) (
                  workload:decodewatch_old_fit:mean{part=~"error.*"}
                  * on (cluster, job, namespace, target, revision, probe, workload, setup, signal, input) group_left ()
                  max by (cluster, job, namespace, target, revision, probe, workload, setup, signal, input) (revision:decodewatch_fit:mean{part="load"})
                ) ^ 2
              )
              + on (cluster, job, namespace, target, revision, probe, workload, setup, signal) group_left ()
              sum by (cluster, job, namespace, target, revision, probe, workload, setup, signal) (revision:decodewatch_fit:mean{part="error"} ^ 2)
            ), 1e-9)

        # State: the share of speed that a revision has lost. A score over 3 sets it, and only one under −3 clears it.
        - record: revision_signal:decodewatch_slowdown:ratio
          expr: |
            max by (cluster, job, namespace, target, revision, old_revision, signal) (
              1 - 1 / workload:decodewatch_rollout_time:ratio
              and on (cluster, job, namespace, target, revision, probe, workload, setup, signal, old_revision)
              workload:decodewatch_rollout_excess:score > 3
            )
            or on (cluster, job, namespace, target, revision, signal) 0 * group by (cluster, job, namespace, target, revision, old_revision, signal) (
              max by (cluster, job, namespace, target, revision, old_revision, signal) (workload:decodewatch_rollout_excess:score) < -3
            )
            or on (cluster, job, namespace, target, revision, signal) max by (cluster, job, namespace, target, revision, old_revision, signal) (
              last_over_time(revision_signal:decodewatch_slowdown:ratio[6h])
              and on (cluster, job, namespace, target, revision) revision:decodewatch_since:timestamp_seconds
            )

        # State. A revision that looks slower, and is replaced within an hour, may have gone before it was proven so.
        - record: revision:decodewatch_doubted:bool
          expr: |
            max by (cluster, job, namespace, target, revision) (workload:decodewatch_rollout_excess:score > bool 1)
            * on (cluster, job, namespace, target, revision)
            max by (cluster, job, namespace, target, revision) (revision:decodewatch_since:timestamp_seconds > bool time() - 3600)
            or on (cluster, job, namespace, target, revision) max by (cluster, job, namespace, target, revision) (
              last_over_time(revision:decodewatch_doubted:bool[6h])
              and on (cluster, job, namespace, target, revision) revision:decodewatch_since:timestamp_seconds
            )

        # It reads the score as well as the state, which saves an evaluation where rules run concurrently.
        - alert: DecodewatchRolloutSlower
          expr: |
            topk by (cluster, job, namespace, target) (
              1, round(100 * max by (cluster, job, namespace, target, revision, old_revision) (
                (
                  1 - 1 / workload:decodewatch_rollout_time:ratio
                  and on (cluster, job, namespace, target, revision, probe, workload, setup, signal, old_revision)
                  workload:decodewatch_rollout_excess:score > 3
                )
                or on (cluster, job, namespace, target, revision, signal) revision_signal:decodewatch_slowdown:ratio > 0
              ))
              and on (cluster, job, namespace, target, revision) last_over_time(decodewatch_revision_start_timestamp_seconds[5m])
              and on (cluster, job, namespace, target) last_over_time(decodewatch_target_paused[5m]) == 0
              unless on (cluster, job, namespace, target, revision) last_over_time(revision:decodewatch_accepted:bool[6h]) == 1
            )
            * on (cluster, job, namespace, target) group_right (revision, old_revision) target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              Revision {{ $labels.revision }} of {{ $labels.target }} is {{ $value }}% slower than revision {{ $labels.old_revision }}
            description: >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- $new := printf "%s,revision=%q" $of $labels.revision -}}
              {{- range query (printf "revision_signal:decodewatch_slowdown:ratio{%s,old_revision=%q} * 100 > 0" $new $labels.old_revision) | sortByLabel "signal" -}}
              {{- if eq .Labels.signal "overhead" "batch_overhead" }}Constrained decoding{{ else if eq .Labels.signal "rtf" }}Speech{{ else }}All decoding{{ end }}
              is {{ printf "%.0f" .Value }}% slower
              {{ if eq .Labels.signal "batch_overhead" }}at a batch of 32{{ else }}at the same load{{ end }}. {{ end -}}
              Pods
              {{- range $i, $one := query (printf "topk(5, last_over_time(decodewatch_target_info{%s}[5m]))" $new) | sortByLabel "instance" -}}
              {{- if $i }},{{ else }}:{{ end }} {{ or .Labels.pod .Labels.instance }}{{ with .Labels.version }} (version {{ . }}){{ end }}{{ end }}.
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchrolloutslower'

    - name: decodewatch-limits
      rules:
        # The daemon smooths a level over rounds, so one bad round does not move it. The ceiling is the probe's
        # slo.overhead, or else 0.5.
        - alert: DecodewatchOverheadHigh
          expr: |
            round(100 * max by (cluster, job, namespace, target, signal) (
              last_over_time(decodewatch_signal_level{signal="overhead"}[5m])
              > on (cluster, job, namespace, target, instance, replica, target_replica, probe, workload) group_left () (
                max by (cluster, job, namespace, target, instance, replica, target_replica, probe, workload) (
                  last_over_time(decodewatch_overhead_ceiling_ratio[5m])
                )
                or on (cluster, job, namespace, target, instance, replica, target_replica, probe, workload)
                0.5 * group by (cluster, job, namespace, target, instance, replica, target_replica, probe, workload) (
                  last_over_time(decodewatch_signal_level{signal="overhead"}[5m])
                )
              )
              unless on (cluster, job, namespace, target, instance) last_over_time(decodewatch_target_paused[5m]) == 1
            ))
            * on (cluster, job, namespace, target) group_right (signal) target:decodewatch_labels:info
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              A constraint costs {{ $value }}% of the decode speed of {{ $labels.target }}, which is over the ceiling
            description: >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              Structured requests are slow, and need more GPUs than free text does.
              {{- range query (printf "topk(1, last_over_time(decodewatch_signal_level{%s,signal='overhead'}[5m]))" $of) }}
              {{- with .Labels.workload }} The costliest workload is {{ . }}.{{ end }}{{ end }}
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchoverheadhigh'

        - alert: DecodewatchSpeechNearRealTime
          expr: |
            max by (cluster, job, namespace, target, signal) (
              last_over_time(decodewatch_signal_level{signal="rtf"}[5m]) > 0.8
              unless on (cluster, job, namespace, target, instance) last_over_time(decodewatch_target_paused[5m]) == 1
            )
            * on (cluster, job, namespace, target) group_right (signal) target:decodewatch_labels:info
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              Speech on {{ $labels.target }} has little headroom: its real-time factor is {{ printf "%.2f" $value }}
            description: >-
              A little more load will make playback stutter.
            dashboard_url: *speech
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchspeechnearrealtime'

        - alert: DecodewatchSpeechBehindRealTime
          expr: |
            max by (cluster, job, namespace, target, signal) (
              last_over_time(decodewatch_signal_level{signal="rtf"}[3m]) >= 1
              unless on (cluster, job, namespace, target, instance) last_over_time(decodewatch_target_paused[5m]) == 1
            )
            * on (cluster, job, namespace, target) group_right (signal) target:decodewatch_labels:info
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              Speech on {{ $labels.target }} is slower than real time: its real-time factor is {{ printf "%.2f" $value }}
            description: >-
              Audio is made more slowly than it is played, so callers hear gaps.
            dashboard_url: *speech
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchspeechbehindrealtime'

        # Half an hour holds three rounds even at one in ten minutes.
        - alert: DecodewatchViolations
          expr: |
            last_over_time((
              round(sum by (cluster, job, namespace, target) (
                increase(decodewatch_conformance_checks_total{result="violated"}[30m])
                unless on (cluster, job, namespace, target, instance) decodewatch_target_paused == 1
              )) >= 3
            )[15m:1m])
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} answers of {{ $labels.target }} broke their constraint, or were silent, in 30 minutes
            description: >-
              Clients may get answers that they cannot use. `decodewatch explain` shows the last one.
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchviolations'

        - alert: DecodewatchAudioUnderruns
          expr: |
            last_over_time((
              round(100 * (
                sum by (cluster, job, namespace, target) (
                  increase(decodewatch_audio_underruns_total[30m])
                  unless on (cluster, job, namespace, target, instance) decodewatch_target_paused == 1
                ) > 2.5
              ) / on (cluster, job, namespace, target) (
                sum by (cluster, job, namespace, target) (increase(decodewatch_requests_total{kind="tts",outcome="ok"}[30m])) > 0
              )) >= 5
            )[15m:1m])
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }}% of the spoken replies of {{ $labels.target }} left the player waiting, in 30 minutes
            description: >-
              Callers hear gaps. If the real-time factor is low, the audio comes in bursts.
            dashboard_url: *speech
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchaudiounderruns'

    - name: decodewatch-availability
      rules:
        # The daemon counts an outage from its second unanswered round, and gives a new server 20 minutes to load its model.
        # The subquery asks for no replica to be up at one moment, which a rolling restart does not meet.
        - alert: DecodewatchTargetDown
          expr: |
            last_over_time((
              round(max by (cluster, job, namespace, target) (decodewatch_target_outage_seconds > 120))
              unless on (cluster, job, namespace, target)
              (decodewatch_target_up == 1 unless on (cluster, job, namespace, target, instance) decodewatch_target_paused == 1)
            )[5m:15s])
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.target }} has not answered for {{ humanizeDuration $value }}
            description: &down >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- $down := printf "decodewatch_target_up{%s} == 0" $of -}}
              {{- if not (query $down) }}{{ $down = printf "last_over_time(decodewatch_target_outage_seconds{%s}[10m])" $of }}{{ end -}}
              No answer from
              {{- range $i, $one := query (printf "topk(5, %s)" $down) | sortByLabel "instance" | sortByLabel "target_replica" -}}
              {{- if $i }},{{ end }} {{ or .Labels.target_replica .Labels.pod .Labels.instance }}{{ end }}.
            dashboard_url: *fleet
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchtargetdown'

        - alert: DecodewatchReplicaDown
          expr: |
            (
              count by (cluster, job, namespace, target) (
                last_over_time(decodewatch_target_outage_seconds[5m]) > 300
                and on (cluster, job, namespace, target, instance, replica, target_replica) last_over_time(decodewatch_target_up[5m]) == 0
              )
              and on (cluster, job, namespace, target) (
                last_over_time(decodewatch_target_up[5m]) == 1
                unless on (cluster, job, namespace, target, instance) last_over_time(decodewatch_target_paused[5m]) == 1
              )
            )
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} replica(s) of {{ $labels.target }} do not answer, while others do
            description: *down
            dashboard_url: *fleet
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchreplicadown'

        # The objective is 99% good requests; 14.4 times its budget spends 2% of a month's in an hour. The short window
        # widens if it holds no round. The third condition asks for more than two rounds' worth of bad requests for each
        # replica, whose mean number is the ratio of the two counts. The daemon leaves out bad answers, starts and outages, which
        # have alerts of their own.
        - alert: DecodewatchGoodputBudgetBurn
          expr: |
            (
              round(100 * (
                sum by (cluster, job, namespace, target) (rate(decodewatch_slo_bad_requests_total[1h]))
                / on (cluster, job, namespace, target) (sum by (cluster, job, namespace, target) (rate(decodewatch_slo_requests_total[1h])) > 0)
                > 14.4 * (1 - 0.99)
              ))
              and on (cluster, job, namespace, target) (
                sum by (cluster, job, namespace, target) (rate(decodewatch_slo_bad_requests_total[5m]))
                / on (cluster, job, namespace, target) (sum by (cluster, job, namespace, target) (rate(decodewatch_slo_requests_total[5m])) > 0)
                or on (cluster, job, namespace, target)
                sum by (cluster, job, namespace, target) (rate(decodewatch_slo_bad_requests_total[15m]))
                / on (cluster, job, namespace, target) (sum by (cluster, job, namespace, target) (rate(decodewatch_slo_requests_total[15m])) > 0)
              ) > 14.4 * (1 - 0.99)
              and on (cluster, job, namespace, target) (
                sum by (cluster, job, namespace, target) (rate(decodewatch_slo_bad_requests_total[1h]))
                / on (cluster, job, namespace, target) (sum by (cluster, job, namespace, target) (rate(decodewatch_slo_requests_total[1h])) > 0)
                * on (cluster, job, namespace, target) max by (cluster, job, namespace, target) (
                  sum by (cluster, job, namespace, target, probe, workload) (increase(decodewatch_rounds_total[1h]))
                )
                / on (cluster, job, namespace, target) sum by (cluster, job, namespace, target) (count_over_time(decodewatch_target_up[1h]))
                * on (cluster, job, namespace, target) max by (cluster, job, namespace, target) (count_over_time(decodewatch_target_up[1h]))
              ) > 2.5
              and on (cluster, job, namespace, target) last_over_time(decodewatch_target_paused[5m]) == 0
            )
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $value }}% of the last hour's requests to {{ $labels.target }} failed or missed an SLO
            description: >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              Users probably see the same errors or delays.
              {{- range query (printf "topk(1, sum by (outcome) (increase(decodewatch_requests_total{%s,outcome!='ok'}[1h])) > 0)" $of) }}
              The most common failure is {{ .Labels.outcome }}.
              {{- else }}
              No request failed, so an SLO is missed.
              {{- end }}
            dashboard_url: *latency
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchgoodputbudgetburn'

    - name: decodewatch-prober
      rules:
        # Daemons that cannot be scraped; or a cluster that had a daemon within a day, and has none; or no daemon anywhere.
        # The offset keeps a rolling update, in which some pod is always starting, from looking like one long failure.
        - alert: DecodewatchAbsent
          expr: |
            count by (cluster, job, namespace) (
              up{job="decodewatch"} == 0 and on (cluster, job, namespace, instance) up{job="decodewatch"} offset 2m == 0
            )
            or on (cluster, job, namespace) (
              0 * group by (cluster) (last_over_time(decodewatch_build_info[1d]))
              unless on (cluster) last_over_time(decodewatch_build_info[2m])
              unless on (cluster) up{job="decodewatch"} == 0
            )
            or on (cluster, job, namespace) (0 * absent_over_time(decodewatch_build_info[1d]) unless on () up{job="decodewatch"} == 0)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ if $value }}{{ $value }} decodewatch daemon(s) cannot be scraped{{ else }}No decodewatch is found{{ end }}
              {{- with $labels.cluster }} in {{ . }}{{ end }},
              so regressions go unseen
            description: >-
              No other alert of {{ if $value }}these daemons{{ else }}decodewatch{{ end }} can be trusted.
              {{- if and (not $value) $labels.cluster }}
              If it was removed on purpose, silence this alert for a day, after which the cluster is forgotten.
              {{- end }}
            dashboard_url: &prober '{{ $externalLabels.grafana_url }}/d/decodewatch-prober?var-job={{ urlquery (or $labels.job "decodewatch") }}{{ with $labels.namespace }}&var-namespace={{ urlquery . }}{{ end }}{{ with or $labels.cluster $externalLabels.cluster }}&var-cluster={{ urlquery . }}{{ end }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchabsent'

        - alert: DecodewatchRoundsStale
          expr: |
            round(max by (cluster, job, namespace, target) (last_over_time(decodewatch_rounds_stale_seconds[5m])))
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          labels: {severity: warning}
          annotations:
            summary: >-
              A workload of {{ $labels.target }} has had no round for {{ humanizeDuration $value }}
            description: >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              A regression in that workload would not be seen.
              {{- range query (printf "topk(1, sum by (reason) (increase(decodewatch_rounds_skipped_total{%s}[30m])) > 0)" $of) }}
              The most common reason for skipping a round is {{ .Labels.reason }}.
              {{- end }}
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchroundsstale'

        # The wait includes the five minutes that a finding lingers.
        - alert: DecodewatchProberStarved
          expr: |
            count by (cluster, job, namespace) (last_over_time(decodewatch_finding_alert_ratio{cause="prober_starved"}[5m]))
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              decodewatch is short of CPU, and discards the rounds of {{ $value }} replica(s)
            description: >-
              A regression would not be seen. Check the daemon's CPU limit and its node's load.
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchproberstarved'

        - alert: DecodewatchBudgetSpent
          expr: |
            (
              round(sum by (cluster, job, namespace, target) (
                increase(decodewatch_rounds_skipped_total{reason="budget"}[30m])
                unless on (cluster, job, namespace, target, instance) decodewatch_target_paused == 1
              )) > 0
            )
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          labels: {severity: warning}
          annotations:
            summary: >-
              The day's budget is spent: {{ $value }} round(s) of {{ $labels.target }} were skipped in 30 minutes
            description: >-
              The target is not probed until midnight UTC.
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchbudgetspent'

        - alert: DecodewatchProberAtLimit
          expr: |
            round(sum by (cluster, job, namespace) (increase(decodewatch_rounds_skipped_total{reason="prober_limit"}[15m]))) > 0
          labels: {severity: warning}
          annotations:
            summary: >-
              decodewatch ran out of file descriptors or memory, and skipped {{ $value }} round(s) in 15 minutes
            description: >-
              Regressions are seen late, or not at all. The servers are not at fault.
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchproberatlimit'

        - alert: DecodewatchNoReplicas
          expr: |
            (
              max by (cluster, job, namespace, target) (last_over_time(decodewatch_discovered_replicas[3m])) == 0
              unless on (cluster, job, namespace, target) last_over_time(decodewatch_target_paused[3m]) == 1
              unless on (cluster, job, namespace, target) last_over_time(decodewatch_target_scales_to_zero[3m]) == 1
            )
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              No replica of {{ $labels.target }} is listed, so it is down or goes unwatched
            description: >-
              Nothing is probed. It may be an outage, because a Service lists no pods while none is ready.
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchnoreplicas'

        - alert: DecodewatchDiscoveryFailing
          expr: |
            count by (cluster, job, namespace, target) (decodewatch_discovery_up == 0)
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} daemon(s) cannot look up the replicas of {{ $labels.target }}
            description: >-
              The daemon probes an old list, and misses new replicas. `decodewatch explain` shows the error.
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchdiscoveryfailing'

        - alert: DecodewatchConfigRefused
          expr: count by (cluster, job, namespace) (decodewatch_config_last_reload_successful == 0)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} daemon(s) refused a new configuration, and still run the old one
            description: >-
              A restart would fail. `decodewatch check --config FILE` names the line and the fault.
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchconfigrefused'

        - alert: DecodewatchStoreFailing
          expr: count by (cluster, job, namespace) (decodewatch_store_up == 0)
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} daemon(s) cannot write their history, so a restart would lose what they have learned since
            description: >-
              Probing and alerts go on. Check the state folder's free space and permissions.
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchstorefailing'

        - alert: DecodewatchStoreDamaged
          expr: count by (cluster, job, namespace, part) (time() - decodewatch_store_lost_timestamp_seconds < 6 * 3600)
          labels: {severity: warning}
          annotations:
            summary: >-
              Damage to the history of {{ $value }} daemon(s) cost some of its {{ $labels.part }}
            description: >-
              Look for disk errors. The state folder must be on a local disk.
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchstoredamaged'
