{{- $watched := include "decodewatch.watched" . | fromYaml }}
{{- if $watched }}
apiVersion: v1
kind: ServiceAccount
{{ include "decodewatch.metadata" (dict "root" .) }}
{{- end }}
{{- range $namespace, $services := $watched }}
{{- /* Releases of one name in two namespaces may watch the same third. */}}
{{- $suffix := printf "-from-%s" $.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "decodewatch.metadata" (dict "root" $ "namespace" $namespace "suffix" $suffix) }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- with $services }}
  - {apiGroups: [""], resources: [services], resourceNames: {{ toJson . }}, verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "decodewatch.metadata" (dict "root" $ "namespace" $namespace "suffix" $suffix) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "decodewatch.name" $ }}{{ $suffix }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "decodewatch.name" $ }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
