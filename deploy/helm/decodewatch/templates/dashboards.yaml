{{- if .Values.dashboards.enabled }}
{{- $files := .Files.Glob "files/dashboards/*.json" }}
{{- if not $files }}{{ fail "files/dashboards must be a link to grafana/dashboards" }}{{ end }}
{{- range $path, $_ := $files }}
{{- $suffix := base $path | trimPrefix "decodewatch" | trimSuffix ".json" | printf "-dashboard%s" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "decodewatch.metadata" (merge (dict "root" $ "suffix" $suffix) $.Values.dashboards) }}
data: {{- ($.Files.Glob $path).AsConfig | nindent 2 }}
{{- end }}
{{- end }}
