apiVersion: 1
datasources:
  - name: Prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      # This must be Prometheus's real scrape interval.
      timeInterval: 15s
