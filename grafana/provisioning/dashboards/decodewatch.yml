apiVersion: 1
providers:
  - name: decodewatch
    folder: decodewatch
    type: file
    options:
      path: /var/lib/grafana/dashboards
