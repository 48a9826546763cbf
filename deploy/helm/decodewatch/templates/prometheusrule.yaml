{{- if .Values.prometheusRule.enabled }}
{{- $rules := .Files.Get "files/rules.yml" }}
{{- range $label, $url := dict "grafana_url" .Values.prometheusRule.grafanaUrl "decodewatch_docs_url" .Values.prometheusRule.docsUrl }}
{{- if $url }}{{ $rules = replace (print "$externalLabels." $label) (trimSuffix "/" $url | quote) $rules }}{{ end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "decodewatch.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) }}
spec:
  groups:
    {{- (fromYaml $rules).groups | required "files/rules.yml must be a link to deploy/prometheus/rules.yml" | toYaml | nindent 4 }}
{{- end }}
