{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "decodewatch.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) }}
spec:
  # This makes the job's name decodewatch, which DecodewatchAbsent looks for.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "decodewatch.selector" . | nindent 6 }}
  endpoints: {{- merge (dict "port" "http") (.Values.serviceMonitor.endpoint | default dict) | list | toYaml | nindent 4 }}
{{- end }}
