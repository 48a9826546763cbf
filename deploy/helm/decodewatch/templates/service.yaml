apiVersion: v1
kind: Service
{{ include "decodewatch.metadata" (dict "root" .) }}
spec:
  # Headless, since each shard has its own metrics.
  clusterIP: None
  selector: {{- include "decodewatch.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9847, targetPort: http}
