# For the Grafana of deploy/container/compose.yaml alone. Elsewhere, the dashboards use the data sources that you have.
apiVersion: 1
datasources:
  - name: decodewatch
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      # Prometheus's scrape interval.
      timeInterval: 15s
