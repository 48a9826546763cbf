{{- if (.Values.inhibitions).enabled }}
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
{{ include "decodewatch.metadata" (dict "root" . "labels" .Values.inhibitions.labels) }}
spec:
  inhibitRules:
    {{- range (.Files.Get "files/alertmanager.yml" | fromYaml).inhibit_rules | required "files/alertmanager.yml must be a link to deploy/prometheus/alertmanager.yml" }}
    - equal: {{ toJson .equal }}
      sourceMatch: {{- include "decodewatch.matchers" .source_matchers | indent 8 }}
      targetMatch: {{- include "decodewatch.matchers" .target_matchers | indent 8 }}
    {{- end }}
{{- end }}
