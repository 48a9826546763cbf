# One incident is one page: a target's critical alerts form one group, and a cause mutes its symptoms.
route:
  receiver: tickets
  # A warning about many targets, such as a spent budget, is one ticket.
  group_by: [alertname, cluster, job, namespace]
  # Longer than a round, so that the workloads of one incident arrive together.
  group_wait: 90s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # A target's own labels are on its alerts. This is for a target with `labels = { team = "search" }`.
    - matchers: [severity = critical, team = search]
      receiver: search-pager
      group_by: [cluster, job, namespace, target]
    - matchers: [severity = critical]
      receiver: pager
      group_by: [cluster, job, namespace, target]

# Put your own pager and ticket system in place of these webhooks.
receivers:
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:5001/pager
  - name: search-pager
    webhook_configs:
      - url: http://127.0.0.1:5001/search-pager
  - name: tickets
    webhook_configs:
      - url: http://127.0.0.1:5001/tickets

inhibit_rules:
  # While no replica answers, all else that is known of the target is old.
  - source_matchers: [alertname = DecodewatchTargetDown]
    target_matchers: [alertname =~ "Decodewatch.+", alertname != DecodewatchTargetDown]
    equal: [cluster, job, namespace, target]

  - source_matchers: [alertname =~ "Decodewatch(ConstrainedDecodingRegressed|DecodingRegressed|SpeculationRegressed|SlowReplica|RolloutSlower)"]
    target_matchers: [alertname =~ "Decodewatch(TtftRegressed|CompileRegressed|ServerBottleneck|OverheadHigh|ModelSlower)"]
    equal: [cluster, job, namespace, target]

  - source_matchers: [alertname =~ "Decodewatch(.+Regressed|SlowReplica|RolloutSlower|EnforcementLost|SpeechBehindRealTime)"]
    target_matchers: [alertname = DecodewatchGoodputBudgetBurn]
    equal: [cluster, job, namespace, target]

  - source_matchers: [alertname =~ "Decodewatch(RequestsFailing|Overloaded|OutputHeldBack)"]
    target_matchers: [alertname = DecodewatchGoodputBudgetBurn]
    equal: [cluster, job, namespace, target]

  # Probes wait in a long queue too, or are not sent.
  - source_matchers: [alertname = DecodewatchOverloaded]
    target_matchers: [alertname =~ "Decodewatch(TtftRegressed|RoundsStale)"]
    equal: [cluster, job, namespace, target]

  - source_matchers: [alertname =~ "Decodewatch(EnforcementLost|BadAnswersRegressed)"]
    target_matchers: [alertname = DecodewatchViolations]
    equal: [cluster, job, namespace, target]

  - source_matchers: [alertname = DecodewatchSpeechRegressed]
    target_matchers: [alertname = DecodewatchSpeechBehindRealTime]
    equal: [cluster, job, namespace, target]

  - source_matchers: [alertname =~ "DecodewatchSpeech(Regressed|BehindRealTime)"]
    target_matchers: [alertname =~ "Decodewatch(SpeechNearRealTime|AudioUnderruns)"]
    equal: [cluster, job, namespace, target]

  - source_matchers: [alertname = DecodewatchBudgetSpent]
    target_matchers: [alertname = DecodewatchRoundsStale]
    equal: [cluster, job, namespace, target]
