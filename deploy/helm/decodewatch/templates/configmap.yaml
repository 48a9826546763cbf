apiVersion: v1
kind: ConfigMap
{{ include "decodewatch.metadata" (dict "root" .) }}
data:
  decodewatch.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
  {{- range $name, $text := .Values.files }}
  {{ toJson $name }}: {{ toJson $text }}
  {{- end }}
