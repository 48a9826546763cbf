{{/* At most 52 characters, since a StatefulSet adds 11 to make a label. A Service's name has no dot or first digit. */}}
{{- define "decodewatch.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (regexMatch "^([a-z].*)?decodewatch" $name) }}{{ $name = printf "decodewatch-%s" $name }}{{ end -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "decodewatch.selector" -}}
app.kubernetes.io/name: decodewatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "decodewatch.labels" -}}
{{ include "decodewatch.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root context, and optionally a suffix for the name, a namespace, and more labels and annotations. */}}
{{- define "decodewatch.metadata" -}}
metadata:
  name: {{ include "decodewatch.name" .root }}{{ .suffix }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  labels: {{- merge (include "decodewatch.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* The kubelet has no client certificate, so where there may be TLS it only connects. */}}
{{- define "decodewatch.probe" -}}
{{- if .root.Values.config.web_config_file -}}
tcpSocket: {port: http}
{{- else -}}
httpGet: {path: {{ .path }}, port: http}
{{- end }}
timeoutSeconds: 5
{{- end }}

{{/* For each namespace in which a target looks for pods, the Services that it names there. */}}
{{- define "decodewatch.watched" -}}
{{- $watched := dict -}}
{{- range .Values.config.targets }}{{ with .kubernetes }}
{{- $namespace := .namespace | default $.Release.Namespace | toString -}}
{{- $_ := set $watched $namespace (append (get $watched $namespace | default list) .service | compact | uniq) -}}
{{- end }}{{ end -}}
{{- toYaml $watched -}}
{{- end }}

{{/* Turns matchers such as `alertname =~ "a|b"` into the Prometheus Operator's form. */}}
{{- define "decodewatch.matchers" -}}
{{- range . }}
{{- $parts := splitn " " 3 . }}
- {name: {{ $parts._0 }}, matchType: {{ quote $parts._1 }}, value: {{ trimAll "\"" $parts._2 | quote }}}
{{- end }}
{{- end }}
