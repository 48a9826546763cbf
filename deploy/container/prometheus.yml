# For compose.yaml, which mounts ../prometheus/rules.yml beside this file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
  external_labels:
    grafana_url: http://127.0.0.1:3000

rule_files: [rules.yml]

scrape_configs:
  - job_name: decodewatch
    static_configs:
      - targets: ["decodewatch:9847"]
