# prometheus.yml for Prometheus 3, which stores each histogram as one series.
# Start it with --enable-feature=native-histograms. See docs/alerts.md.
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
    convert_classic_histograms_to_nhcb: true
    static_configs:
      - targets: ["127.0.0.1:9847"]
