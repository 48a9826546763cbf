# Scrapes one decodewatch on this machine, and sends its alerts to Alertmanager.
global:
  scrape_interval: 15s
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
    static_configs:
      - targets: ["127.0.0.1:9847"]
