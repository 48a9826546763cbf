apiVersion: 1
providers:
  - name: decodewatch
    folder: decodewatch
    type: file
    options:
      # Not under /var/lib/grafana/dashboards, where another provider would load the files again.
      path: /var/lib/grafana/decodewatch
