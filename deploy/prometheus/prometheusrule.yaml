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
  # because sidecars share a target's name and have no replica. They also keep `target_replica`, which is `replica` under a
  # name that Thanos and Mimir leave alone. Links start with the external labels `grafana_url` and `decodewatch_docs_url`,
  # and are relative without them.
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
            ) (decodewatch_target_labels))
            or on (cluster, job, namespace, target) group by (cluster, job, namespace, target) (decodewatch_target_paused)

        # The daemon has already weighed the evidence, so these alerts do not wait. They linger, so that a restart of the
        # daemon is not a second page. A finding with no size is NaN here, which the summaries leave out.
        - record: target_cause:decodewatch_finding_change_ratio:max
          expr: |
            max by (cluster, job, namespace, target, cause) (
              (decodewatch_finding_change_ratio{level="page"} or decodewatch_finding{level="page"} * NaN)
              unless on (cluster, job, instance, target, replica, target_replica) decodewatch_target_paused == 1
            )

        # The description says when and where, what changed, which workloads are worse, and what users meet.
        # - The slowest mask leaves out a series whose free text has regressed too, because the free burst then does not
        #   show the forward pass.
        # - Each figure of the users is the worst replica's. They are "not affected" only if every replica with the finding
        #   says so.
        - alert: DecodewatchConstrainedDecodingRegressed
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="constraints_slower"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              Constrained decoding on {{ $labels.target }} is {{ if eq $value $value }}{{ $value }}% {{ end }}slower than normal
            description: &evidence >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- $signal := "decode|rtf" -}}
              {{- if eq $labels.cause "constraints_slower" }}{{ $signal = "overhead|batch_overhead" }}{{ end -}}
              {{- if eq $labels.cause "first_token_later" "compile_slower" }}{{ $signal = "ttft|first_audible" }}{{ end -}}
              {{- if eq $labels.cause "audio_length_changed" }}{{ $signal = "audio_length" }}{{ end -}}
              {{- if eq $labels.cause "more_bad_answers" }}{{ $signal = "bad_answers" }}{{ end -}}
              {{- if eq $labels.cause "prefill_slower" }}{{ $signal = "prefill" }}{{ end -}}
              {{- if eq $labels.cause "prefix_cache_lost" }}{{ $signal = "prefix_cache" }}{{ end -}}
              {{- if eq $labels.cause "speculation_worse" }}{{ $signal = "tokens_per_step" }}{{ end -}}
              {{- if eq $labels.cause "requests_failing" "overloaded" "output_held_back" }}{{ $signal = "none" }}{{ end -}}
              {{- $finding := printf "%s,cause=%q" $of $labels.cause -}}
              {{- $since := printf "decodewatch_finding_since_timestamp_seconds{%s}" $finding -}}
              {{- range query (printf "floor(min(%s))" $since) }}Since {{ humanizeTimestamp .Value }}{{ end -}}
              {{- range query (printf "count(%s)" $since) }}, on {{ .Value }}{{ end -}}
              {{- range query (printf "count(decodewatch_target_info{%s})" $of) }} of {{ .Value }}{{ end }} replica(s)
              {{- $info := printf "decodewatch_target_info{%s} and on (instance, replica, target_replica) %s" $of $since -}}
              {{- range query (printf "count by (revision) (%s) == scalar(count(%s))" $info $info) -}}
              {{- with .Labels.revision }}, all of revision {{ . }}{{ end }}{{ end -}}
              {{- range $i, $one := query (printf "topk(5, %s)" $since) | sortByLabel "instance" | sortByLabel "target_replica" -}}
              {{- if $i }},{{ else }}:{{ end }} {{ or .Labels.target_replica .Labels.pod .Labels.instance }}{{ end }}.
              {{- range query (printf "topk(1, count by (from, to) (decodewatch_finding_version_change_info{%s}))" $finding) }}
              The server went from version {{ .Labels.from }} to {{ .Labels.to }} at about that time.
              {{- end -}}
              {{- range query (printf "count(decodewatch_finding_server_change_info{%s,what='restart'})" $finding) }}
              The server restarted.
              {{- end -}}
              {{- $changes := printf "count by (what, from, to) (decodewatch_finding_server_change_info{%s,what!='restart'})" $finding -}}
              {{- range query (printf "topk(6, topk by (what) (1, %s))" $changes) | sortByLabel "what" }}
              {{ reReplaceAll "^the " "The " .Labels.what }} went from {{ .Labels.from }} to {{ .Labels.to }}.
              {{- end -}}
              {{- $regressed := printf "decodewatch_regression{%s,signal=~%q} == 1" $of $signal -}}
              {{- $worst := printf "topk(5, 100 * max by (workload, signal) (decodewatch_signal_change_ratio and %s))" $regressed -}}
              {{- range query $worst | sortByLabel "workload" }}
              {{ .Labels.workload }}: {{ .Labels.signal }} {{ printf "%.0f" .Value }}% worse.
              {{- end -}}
              {{- if eq $labels.cause "constraints_slower" -}}
              {{- $alarm := "ignoring (signal) decodewatch_regression{%s,signal=%q} == 1" -}}
              {{- $masks := printf "decodewatch_mask_seconds{%s} and %s unless %s" $of (printf $alarm $of "batch_overhead") (printf $alarm $of "decode") -}}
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
              {{- end }}
            dashboard_url: &structured '{{ $externalLabels.grafana_url }}/d/decodewatch-structured?var-target={{ urlquery $labels.target }}&var-job={{ urlquery $labels.job }}{{ with $labels.cluster }}&var-cluster={{ urlquery . }}{{ end }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchconstraineddecodingregressed'

        - alert: DecodewatchDecodingRegressed
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="decoding_slower"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              All decoding on {{ $labels.target }} is {{ if eq $value $value }}{{ $value }}% {{ end }}slower than normal
            description: *evidence
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchdecodingregressed'

        - alert: DecodewatchTtftRegressed
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="first_token_later"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              The first output of {{ $labels.target }} comes {{ if eq $value $value }}{{ $value }}% {{ end }}later than normal
            description: *evidence
            dashboard_url: &latency '{{ $externalLabels.grafana_url }}/d/decodewatch-latency?var-target={{ urlquery $labels.target }}&var-job={{ urlquery $labels.job }}{{ with $labels.cluster }}&var-cluster={{ urlquery . }}{{ end }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchttftregressed'

        - alert: DecodewatchCompileRegressed
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="compile_slower"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              Preparing a constraint on {{ $labels.target }} takes {{ if eq $value $value }}{{ $value }}% {{ end }}longer than normal
            description: *evidence
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchcompileregressed'

        - alert: DecodewatchBadAnswersRegressed
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="more_bad_answers"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ if eq $value $value }}{{ $value }}% {{ end }}more of the answers of {{ $labels.target }} are bad than is normal
            description: *evidence
            dashboard_url: &agents '{{ $externalLabels.grafana_url }}/d/decodewatch-agents?var-target={{ urlquery $labels.target }}&var-job={{ urlquery $labels.job }}{{ with $labels.cluster }}&var-cluster={{ urlquery . }}{{ end }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchbadanswersregressed'

        - alert: DecodewatchPrefillRegressed
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="prefill_slower"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              Prefill on {{ $labels.target }} takes {{ if eq $value $value }}{{ $value }}% {{ end }}longer than normal
            description: *evidence
            dashboard_url: *agents
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchprefillregressed'

        - alert: DecodewatchPrefixCacheRegressed
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="prefix_cache_lost"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              The prefix cache of {{ $labels.target }} has stopped helping, so long prompts start {{ if eq $value $value }}{{ $value }}% {{ end }}later
            description: *evidence
            dashboard_url: *agents
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchprefixcacheregressed'

        - alert: DecodewatchSpeechRegressed
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="speech_slower"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              Speech on {{ $labels.target }} takes {{ if eq $value $value }}{{ $value }}% {{ end }}longer than normal
            description: *evidence
            dashboard_url: &speech '{{ $externalLabels.grafana_url }}/d/decodewatch-speech?var-target={{ urlquery $labels.target }}&var-job={{ urlquery $labels.job }}{{ with $labels.cluster }}&var-cluster={{ urlquery . }}{{ end }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchspeechregressed'

        - alert: DecodewatchSlowReplica
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="slow_replica"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              A replica of {{ $labels.target }} is {{ if eq $value $value }}{{ $value }}% {{ end }}slower than its peers
            description: *evidence
            dashboard_url: &fleet '{{ $externalLabels.grafana_url }}/d/decodewatch-fleet?var-target={{ urlquery $labels.target }}&var-job={{ urlquery $labels.job }}{{ with $labels.cluster }}&var-cluster={{ urlquery . }}{{ end }}'
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchslowreplica'

        - alert: DecodewatchServerBottleneck
          expr: |
            topk by (cluster, job, namespace, target) (
              1, round(100 * target_cause:decodewatch_finding_change_ratio:max{cause=~"cpu_saturated|gpu_inefficient"})
            )
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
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
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="not_enforced"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.target }} no longer enforces constraints of these kinds:
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- range query (printf "count by (kind) (decodewatch_constraint_enforced{%s} == 0)" $of) | sortByLabel "kind" }}
              {{ .Labels.kind }}{{ end }}
            description: *evidence
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchenforcementlost'

        # The summary names what failed in the last ten minutes, or in six hours where rounds are rarer than that.
        - alert: DecodewatchRequestsFailing
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="requests_failing"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              Requests to {{ $labels.target }} keep failing
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- $open := printf "decodewatch_finding{%s,cause='requests_failing',level='page'}" $of -}}
              {{- $failed := "sum by (workload, outcome) (increase(decodewatch_requests_total{%s,outcome!='ok'}[%s]) > 0 and on (instance, replica, target_replica) %s)" -}}
              {{- $most := printf "topk(5, %s or on () %s)" (printf $failed $of "10m" $open) (printf $failed $of "6h" $open) -}}
              {{- range $i, $one := query $most | sortByLabel "outcome" | sortByLabel "workload" -}}
              {{- if $i }},{{ else }}:{{ end }} {{ .Labels.workload }} ({{ .Labels.outcome }}){{ end }}
            description: *evidence
            dashboard_url: *latency
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchrequestsfailing'

        # The summary gives the longest queue, and the running requests of the same replica.
        - alert: DecodewatchOverloaded
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="overloaded"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.target }} is overloaded
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- $open := printf "decodewatch_finding{%s,cause='overloaded'}" $of -}}
              {{- range query (printf "topk(1, decodewatch_server_waiting_requests{%s} and on (instance, replica, target_replica) %s)" $of $open) -}}
              : {{ printf "%.0f" .Value }} requests are waiting
              {{- range query (printf "max(decodewatch_server_running_requests{%s,instance=%q,target_replica=%q})" $of .Labels.instance .Labels.target_replica) }}
              and {{ printf "%.0f" .Value }} are running{{ end }}{{ end }}
            description: *evidence
            dashboard_url: *latency
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchoverloaded'

        - alert: DecodewatchSpeculationRegressed
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="speculation_worse"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              Speculative decoding on {{ $labels.target }} gives {{ if eq $value $value }}{{ $value }}% {{ end }}fewer tokens a step than normal
            description: *evidence
            dashboard_url: *latency
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchspeculationregressed'

        - alert: DecodewatchOutputHeldBack
          expr: |
            round(100 * target_cause:decodewatch_finding_change_ratio:max{cause="output_held_back"})
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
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
              decodewatch_finding_change_ratio{cause="model_slower"}
              unless on (cluster, job, instance, target, replica, target_replica) decodewatch_target_paused == 1
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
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
              decodewatch_finding_change_ratio{cause="audio_length_changed"}
              unless on (cluster, job, instance, target, replica, target_replica) decodewatch_target_paused == 1
            ))
            * on (cluster, job, namespace, target) group_right (cause) target:decodewatch_labels:info
          keep_firing_for: 5m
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
              decodewatch_differing_settings > 0
              unless on (cluster, job, instance, target, replica, target_replica) decodewatch_target_paused == 1
            )
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          for: 1h
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} replica(s) of {{ $labels.target }} have other settings than most replicas of their revision
            description: >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              {{- range $i, $one := query (printf "topk(5, decodewatch_differing_settings{%s})" $of) | sortByLabel "instance" | sortByLabel "target_replica" -}}
              {{- if $i }} {{ end }}{{ or .Labels.target_replica .Labels.pod .Labels.instance }} differs in {{ .Value }} setting(s).{{ end }}
            dashboard_url: *fleet
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchreplicasdiffer'

    # A sidecar ends with its pod, so these rules hold each revision against the last good one. They read their own
    # earlier results, which carries them through up to six hours without Prometheus. See docs/rollouts.md.
    - name: decodewatch-rollouts
      rules:
        # A target that has had no pod for 30 days is forgotten.
        - record: target:decodewatch_revision_seen:timestamp_seconds
          expr: |
            max by (cluster, job, namespace, target) (timestamp(decodewatch_revision_start_timestamp_seconds))
            or last_over_time(target:decodewatch_revision_seen:timestamp_seconds[6h]) > time() - 30 * 86400

        # When each revision last began to run. The first line reads the pods as they were at the last evaluation.
        - record: revision:decodewatch_since:timestamp_seconds
          expr: |
            (revision:decodewatch_since:timestamp_seconds and revision:decodewatch_pods:count)
            or min by (cluster, job, namespace, target, revision) (decodewatch_revision_start_timestamp_seconds)
            or topk by (cluster, job, namespace, target) (
              20, last_over_time(revision:decodewatch_since:timestamp_seconds[6h])
              and on (cluster, job, namespace, target) target:decodewatch_revision_seen:timestamp_seconds
            )

        - record: revision:decodewatch_pods:count
          expr: |
            count by (cluster, job, namespace, target, revision) (
              group by (cluster, job, namespace, target, revision, instance) (decodewatch_revision_start_timestamp_seconds)
            )

        - record: revision:decodewatch_accepted:bool
          expr: |
            max by (cluster, job, namespace, target, revision) (decodewatch_revision_accepted)
            or (last_over_time(revision:decodewatch_accepted:bool[6h]) and revision:decodewatch_since:timestamp_seconds)

        # The revisions that a later one can be held against: those that were measured, and are not slower or were accepted.
        - record: revision:decodewatch_good_since:timestamp_seconds
          expr: |
            revision:decodewatch_since:timestamp_seconds
            and on (cluster, job, namespace, target, revision) last_over_time(revision:decodewatch_fit:mean{part="mean"}[6h])
            unless on (cluster, job, namespace, target, revision) (
              (
                last_over_time(revision_signal:decodewatch_slowdown:ratio[6h]) > 0
                or last_over_time(revision:decodewatch_doubted:bool[6h]) == 1
              )
              unless on (cluster, job, namespace, target, revision) revision:decodewatch_accepted:bool == 1
            )

        - record: target:decodewatch_new_revision:timestamp_seconds
          expr: |
            topk by (cluster, job, namespace, target) (
              1, revision:decodewatch_since:timestamp_seconds and revision:decodewatch_pods:count
            )

        - record: target:decodewatch_old_revision:timestamp_seconds
          expr: |
            topk by (cluster, job, namespace, target) (
              1, revision:decodewatch_good_since:timestamp_seconds
              < on (cluster, job, namespace, target) group_left () target:decodewatch_new_revision:timestamp_seconds
            )

        # The mean over a revision's pods, by their rounds. It is kept for the three latest good revisions.
        - record: revision:decodewatch_fit:mean
          expr: |
            sum by (cluster, job, namespace, target, revision, probe, workload, setup, signal, part, input) (
              decodewatch_revision_fit * ignoring (part, input) group_left () decodewatch_revision_rounds
            ) / ignoring (part, input) group_left ()
            sum by (cluster, job, namespace, target, revision, probe, workload, setup, signal) (decodewatch_revision_rounds)
            or ignoring (part, input) (
              last_over_time(revision:decodewatch_fit:mean[6h])
              and on (cluster, job, namespace, target, revision)
              topk by (cluster, job, namespace, target) (3, revision:decodewatch_good_since:timestamp_seconds)
            )

        - record: workload:decodewatch_new_fit:mean
          expr: |
            revision:decodewatch_fit:mean{part=~"mean|load|error"}
            and on (cluster, job, namespace, target, revision) target:decodewatch_new_revision:timestamp_seconds

        # What the old revision would do at the new one's load (the part `value`), and the errors of that.
        - record: workload:decodewatch_expected:sum
          expr: |
            sum without (input) (
              label_replace(
                revision:decodewatch_fit:mean{part=~"value|error.*"}
                and on (cluster, job, namespace, target, revision) target:decodewatch_old_revision:timestamp_seconds,
                "old_revision", "$1", "revision", "(.*)"
              ) * ignoring (revision, old_revision, part) group_left (revision) workload:decodewatch_new_fit:mean{part="load"}
            )

        # The new revision's time over the expected one, and the standard error of that ratio.
        - record: workload:decodewatch_rollout_time:ratio
          expr: |
            sum without (part, input) (workload:decodewatch_new_fit:mean{part="mean"})
            / ignoring (old_revision) group_right () sum without (part) (workload:decodewatch_expected:sum{part="value"} > 0)

        - record: workload:decodewatch_rollout_error:ratio
          expr: |
            sqrt(
              sum without (part) (workload:decodewatch_expected:sum{part=~"error.*"} ^ 2)
              + ignoring (old_revision) group_left () sum without (part, input) (workload:decodewatch_new_fit:mean{part="error"} ^ 2)
            ) / sum without (part) (workload:decodewatch_expected:sum{part="value"} > 0)

        # The share of speed that a revision has lost. It is proven by three standard errors beyond 3%, or for all decoding
        # beyond the 6% by which like machines differ. It then stands, unless three errors show it to be under that.
        # A burst's figure is the constrained step over the free one at 32 requests. Its limit is 15%, because that figure
        # is not corrected for load, and is extrapolated from a smaller burst where masks show.
        - record: workload:decodewatch_rollout_limit:ratio
          expr: |
            0 * workload:decodewatch_rollout_error:ratio{signal="overhead"} + 1.03
            or 0 * workload:decodewatch_rollout_error:ratio{signal="batch_overhead"} + 1.15
            or 0 * workload:decodewatch_rollout_error:ratio + 1.06

        - record: revision_signal:decodewatch_slowdown:ratio
          expr: |
            max by (cluster, job, namespace, target, revision, old_revision, signal) (
              1 - 1 / (
                workload:decodewatch_rollout_time:ratio
                > workload:decodewatch_rollout_limit:ratio + 3 * workload:decodewatch_rollout_error:ratio
              )
            )
            or ignoring (old_revision) 0 * (
              max by (cluster, job, namespace, target, revision, old_revision, signal) (
                workload:decodewatch_rollout_time:ratio + 3 * workload:decodewatch_rollout_error:ratio
                - workload:decodewatch_rollout_limit:ratio
              ) < 0
            )
            or ignoring (old_revision) (
              last_over_time(revision_signal:decodewatch_slowdown:ratio[6h])
              and on (cluster, job, namespace, target, revision) revision:decodewatch_since:timestamp_seconds
            )

        # A revision that looks slower, and is replaced within an hour, may have gone before it was proven so.
        - record: revision:decodewatch_doubted:bool
          expr: |
            max by (cluster, job, namespace, target, revision) (
              workload:decodewatch_rollout_time:ratio
              > bool workload:decodewatch_rollout_limit:ratio + workload:decodewatch_rollout_error:ratio
            ) * (revision:decodewatch_since:timestamp_seconds > bool time() - 3600)
            or (last_over_time(revision:decodewatch_doubted:bool[6h]) and revision:decodewatch_since:timestamp_seconds)

        - alert: DecodewatchRolloutSlower
          expr: |
            (
              max by (cluster, job, namespace, target, revision, old_revision) (topk by (cluster, job, namespace, target) (
                1, round(100 * revision_signal:decodewatch_slowdown:ratio) > 0
                and on (cluster, job, namespace, target, revision) revision:decodewatch_pods:count
                unless on (cluster, job, namespace, target, revision) revision:decodewatch_accepted:bool == 1
              ))
              and on (cluster, job, namespace, target) decodewatch_target_paused == 0
            )
            * on (cluster, job, namespace, target) group_right (revision, old_revision) target:decodewatch_labels:info
          keep_firing_for: 5m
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
              {{- range $i, $one := query (printf "topk(5, decodewatch_target_info{%s})" $new) | sortByLabel "instance" -}}
              {{- if $i }},{{ else }}:{{ end }} {{ or .Labels.pod .Labels.instance }}{{ with .Labels.version }} (version {{ . }}){{ end }}{{ end }}.
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchrolloutslower'

    - name: decodewatch-limits
      rules:
        # The worst workload and replica. The daemon smooths a level over rounds, so one bad round does not move it.
        - record: target_signal:decodewatch_signal_level:max
          expr: |
            max by (cluster, job, namespace, target, signal) (
              decodewatch_signal_level{signal=~"overhead|rtf"}
              unless on (cluster, job, instance, target, replica, target_replica) decodewatch_target_paused == 1
            )

        # The ceiling is the probe's slo.overhead, or else 0.5.
        - alert: DecodewatchOverheadHigh
          expr: |
            round(100 * max by (cluster, job, namespace, target, signal) (
              (
                decodewatch_signal_level{signal="overhead"} > ignoring (signal) group_left () decodewatch_overhead_ceiling_ratio
                or (decodewatch_signal_level{signal="overhead"} > 0.5 unless ignoring (signal) decodewatch_overhead_ceiling_ratio)
              )
              unless on (cluster, job, instance, target, replica, target_replica) decodewatch_target_paused == 1
            ))
            * on (cluster, job, namespace, target) group_right (signal) target:decodewatch_labels:info
          for: 15m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              A constraint costs {{ $value }}% of the decode speed of {{ $labels.target }}, which is over the ceiling
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchoverheadhigh'

        - alert: DecodewatchSpeechNearRealTime
          expr: |
            (
              target_signal:decodewatch_signal_level:max{signal="rtf"} > 0.8
            )
            * on (cluster, job, namespace, target) group_right (signal) target:decodewatch_labels:info
          for: 15m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              Speech on {{ $labels.target }} has little headroom: its real-time factor is {{ printf "%.2f" $value }}
            dashboard_url: *speech
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchspeechnearrealtime'

        - alert: DecodewatchSpeechBehindRealTime
          expr: |
            (
              target_signal:decodewatch_signal_level:max{signal="rtf"} >= 1
            )
            * on (cluster, job, namespace, target) group_right (signal) target:decodewatch_labels:info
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
            (
              round(sum by (cluster, job, namespace, target) (
                increase(decodewatch_conformance_checks_total{result="violated"}[30m])
                unless on (cluster, job, instance, target, replica, target_replica) decodewatch_target_paused == 1
              )) >= 3
            )
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          keep_firing_for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} answers of {{ $labels.target }} broke their constraint, or were silent, in 30 minutes
            dashboard_url: *structured
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchviolations'

        - alert: DecodewatchAudioUnderruns
          expr: |
            (
              round(100 * (
                sum by (cluster, job, namespace, target) (
                  increase(decodewatch_audio_underruns_total[30m])
                  unless on (cluster, job, instance, target, replica, target_replica) decodewatch_target_paused == 1
                ) > 2.5
              ) / sum by (cluster, job, namespace, target) (increase(decodewatch_requests_total{kind="tts",outcome="ok"}[30m]))) >= 5
            )
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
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
            and on (cluster, job, instance, target, replica, target_replica) (
              time() - replica:decodewatch_down_since:timestamp_seconds - 120
              > on (cluster, job, instance, target, replica, target_replica) 1.5 * min by (cluster, job, instance, target, replica, target_replica) (decodewatch_round_interval_seconds)
            )

        # A server that has not answered since the daemon found it has 20 minutes to load its model.
        - record: replica:decodewatch_outage_unless_starting:seconds
          expr: |
            replica:decodewatch_outage:seconds > 20 * 60
            or (replica:decodewatch_outage:seconds and on (cluster, job, instance, target, replica, target_replica) decodewatch_requests_total{outcome="ok"} > 0)

        - alert: DecodewatchTargetDown
          expr: |
            (
              round(max by (cluster, job, namespace, target) (replica:decodewatch_outage_unless_starting:seconds))
              unless on (cluster, job, namespace, target) (decodewatch_target_up == 1 unless decodewatch_target_paused == 1)
            )
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.target }} has not answered for {{ humanizeDuration $value }}
            description: &down >-
              {{- $of := printf "cluster=%q,job=%q,namespace=%q,target=%q" $labels.cluster $labels.job $labels.namespace $labels.target -}}
              No answer from
              {{- range $i, $one := query (printf "topk(5, decodewatch_target_up{%s} == 0)" $of) | sortByLabel "instance" | sortByLabel "target_replica" -}}
              {{- if $i }},{{ end }} {{ or .Labels.target_replica .Labels.pod .Labels.instance }}{{ end }}.
            dashboard_url: *fleet
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchtargetdown'

        - alert: DecodewatchReplicaDown
          expr: |
            (
              count by (cluster, job, namespace, target) (replica:decodewatch_outage_unless_starting:seconds)
              and on (cluster, job, namespace, target) (decodewatch_target_up == 1 unless decodewatch_target_paused == 1)
            )
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          for: 5m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} replica(s) of {{ $labels.target }} do not answer, while others do
            description: *down
            dashboard_url: *fleet
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchreplicadown'

        # An outage has its own alert, and a start is none, so neither burns the budget of good requests a second time.
        - record: replica:decodewatch_settled:bool
          expr: |
            (decodewatch_target_paused == bool 0) == 1
            and decodewatch_target_paused offset 15m
            unless max_over_time(replica:decodewatch_outage:seconds[15m])

        # Bad answers are left out. They have an alert that knows their normal share.
        - record: target:decodewatch_bad_requests:ratio_rate5m
          expr: |
            1 - sum by (cluster, job, namespace, target) (
              (rate(decodewatch_good_requests_total[5m]) or rate(decodewatch_conformance_checks_total{result="violated"}[5m]))
              and on (cluster, job, instance, target, replica, target_replica) replica:decodewatch_settled:bool
            ) / (sum by (cluster, job, namespace, target) (
              rate(decodewatch_requests_total[5m]) and on (cluster, job, instance, target, replica, target_replica) replica:decodewatch_settled:bool
            ) > 0)

        - record: target:decodewatch_bad_requests:ratio_rate15m
          expr: |
            1 - sum by (cluster, job, namespace, target) (
              (rate(decodewatch_good_requests_total[15m]) or rate(decodewatch_conformance_checks_total{result="violated"}[15m]))
              and on (cluster, job, instance, target, replica, target_replica) replica:decodewatch_settled:bool
            ) / (sum by (cluster, job, namespace, target) (
              rate(decodewatch_requests_total[15m]) and on (cluster, job, instance, target, replica, target_replica) replica:decodewatch_settled:bool
            ) > 0)

        - record: target:decodewatch_bad_requests:ratio_rate1h
          expr: |
            1 - sum by (cluster, job, namespace, target) (
              (rate(decodewatch_good_requests_total[1h]) or rate(decodewatch_conformance_checks_total{result="violated"}[1h]))
              and on (cluster, job, instance, target, replica, target_replica) replica:decodewatch_settled:bool
            ) / (sum by (cluster, job, namespace, target) (
              rate(decodewatch_requests_total[1h]) and on (cluster, job, instance, target, replica, target_replica) replica:decodewatch_settled:bool
            ) > 0)

        # The objective is 99% good requests; 14.4 times its budget spends 2% of a month's in an hour. The short window
        # widens if it holds no round. The last line asks for more than two rounds' worth of bad requests.
        - alert: DecodewatchGoodputBudgetBurn
          expr: |
            (
              round(100 * (target:decodewatch_bad_requests:ratio_rate1h > 14.4 * (1 - 0.99)))
              and (target:decodewatch_bad_requests:ratio_rate5m or target:decodewatch_bad_requests:ratio_rate15m) > 14.4 * (1 - 0.99)
              and target:decodewatch_bad_requests:ratio_rate1h * max by (cluster, job, namespace, target) (increase(decodewatch_rounds_total[1h])) > 2.5
            )
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $value }}% of the last hour's requests to {{ $labels.target }} failed or missed an SLO
            dashboard_url: *latency
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchgoodputbudgetburn'

    - name: decodewatch-prober
      rules:
        # The offset keeps a rolling update, in which some pod is always starting, from looking like one long failure.
        - alert: DecodewatchAbsent
          expr: |
            count by (cluster, job, namespace) (up{job="decodewatch"} == 0 and up{job="decodewatch"} offset 2m == 0)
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
              and on (cluster, job, instance, target, replica, target_replica) (decodewatch_target_paused == 1 or decodewatch_target_up == 0)
            )
            or decodewatch_last_round_timestamp_seconds > series:decodewatch_idle_since:timestamp_seconds
            or (series:decodewatch_idle_since:timestamp_seconds and decodewatch_round_interval_seconds)
            or timestamp(decodewatch_round_interval_seconds)

        - alert: DecodewatchRoundsStale
          expr: |
            round(max by (cluster, job, namespace, target) (
              time() - series:decodewatch_idle_since:timestamp_seconds > 3 * decodewatch_round_interval_seconds + 5 * 60
            ))
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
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
            count by (cluster, job, namespace) (
              decodewatch_finding{cause="prober_starved"}
              unless on (cluster, job, instance, target, replica, target_replica) decodewatch_target_paused == 1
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
            (
              round(sum by (cluster, job, namespace, target) (
                increase(decodewatch_rounds_skipped_total{reason="budget"}[30m])
                unless on (cluster, job, instance, target, replica, target_replica) decodewatch_target_paused == 1
              )) > 0
            )
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          labels: {severity: warning}
          annotations:
            summary: >-
              The day's budget is spent: {{ $value }} round(s) of {{ $labels.target }} were skipped in 30 minutes
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchbudgetspent'

        - alert: DecodewatchProberAtLimit
          expr: |
            round(sum by (cluster, job, namespace) (increase(decodewatch_rounds_skipped_total{reason="prober_limit"}[15m]))) > 0
          labels: {severity: warning}
          annotations:
            summary: >-
              decodewatch ran out of file descriptors or memory, and skipped {{ $value }} round(s) in 15 minutes
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchproberatlimit'

        - alert: DecodewatchNoReplicas
          expr: |
            (
              max by (cluster, job, namespace, target) (decodewatch_discovered_replicas) == 0
              unless on (cluster, job, namespace, target) decodewatch_target_paused == 1
            )
            * on (cluster, job, namespace, target) group_right () target:decodewatch_labels:info
          for: 5m
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              No replica of {{ $labels.target }} is listed, so it is down or goes unwatched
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
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchdiscoveryfailing'

        - alert: DecodewatchConfigRefused
          expr: count by (cluster, job, namespace) (decodewatch_config_last_reload_successful == 0)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} daemon(s) refused a new configuration, and still run the old one
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchconfigrefused'

        - alert: DecodewatchStoreFailing
          expr: count by (cluster, job, namespace) (decodewatch_store_up == 0)
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $value }} daemon(s) cannot write their history, so a restart would lose what they have learned since
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchstorefailing'

        - alert: DecodewatchStoreDamaged
          expr: count by (cluster, job, namespace, part) (time() - decodewatch_store_lost_timestamp_seconds < 6 * 3600)
          labels: {severity: warning}
          annotations:
            summary: >-
              Damage to the history of {{ $value }} daemon(s) cost some of its {{ $labels.part }}
            dashboard_url: *prober
            runbook_url: '{{ or $externalLabels.decodewatch_docs_url "docs" }}/runbooks.md#decodewatchstoredamaged'
