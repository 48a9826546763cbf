# Has the Prometheus Operator scrape the sidecars. Add the labels that your podMonitorSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: decodewatch-sidecars
spec:
  selector:
    matchLabels: {decodewatch: sidecar}
  podMetricsEndpoints:
    - port: decodewatch
      interval: 60s
      relabelings:
        # DecodewatchAbsent looks for this job name.
        - {action: replace, targetLabel: job, replacement: decodewatch}
