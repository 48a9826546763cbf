# Scrapes one decodewatch on this machine, and sends its alerts to Alertmanager. For Prometheus 2.42 or later.
global:
  evaluation_interval: 15s
  # The starts of the links in every alert, without a final slash.
  # external_labels:
  #   grafana_url: <your Grafana>
  #   decodewatch_docs_url: <where you publish the docs folder>

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  # DecodewatchAbsent looks for this job name. List every shard or sidecar under it.
  - job_name: decodewatch
    # Rounds are rarely more frequent, and managed services bill by the sample.
    scrape_interval: 60s
    static_configs:
      - targets: ["127.0.0.1:9847"]
