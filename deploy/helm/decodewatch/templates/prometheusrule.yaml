{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "decodewatch.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) }}
spec:
  groups:
    {{- (.Files.Get "files/rules.yml" | fromYaml).groups | required "files/rules.yml must be a link to deploy/prometheus/rules.yml" | toYaml | nindent 4 }}
{{- end }}
