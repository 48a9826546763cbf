{{- with .Values.networkPolicy }}{{ if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "decodewatch.metadata" (dict "root" $) }}
spec:
  podSelector:
    matchLabels: {{- include "decodewatch.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  {{- /* A rule without peers would let everyone in. */}}
  {{- with .from }}
  ingress:
    - from: {{- toYaml . | nindent 8 }}
      ports: [{port: http}]
  {{- end }}
  {{- with .egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}{{ end }}
