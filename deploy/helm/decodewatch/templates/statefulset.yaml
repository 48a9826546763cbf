apiVersion: apps/v1
kind: StatefulSet
{{ include "decodewatch.metadata" (dict "root" .) }}
spec:
  serviceName: {{ include "decodewatch.name" . }}
  replicas: {{ int .Values.shards }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "decodewatch.selector" . | nindent 6 }}
  template:
    # No checksum of the configuration: the daemon reloads it, and keeps the old one if the new one is bad.
    metadata:
      labels: {{- merge (include "decodewatch.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- if include "decodewatch.watched" . | fromYaml }}
      serviceAccountName: {{ include "decodewatch.name" . }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: decodewatch
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/decodewatch/decodewatch.yaml
            - --listen={{ .Values.listenHost }}:9847
            - --state-dir=/var/lib/decodewatch
            - --shard=auto/{{ int .Values.shards }}
          env:
            - {name: CREDENTIALS_DIRECTORY, value: /run/credentials/decodewatch}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 9847}
          startupProbe:
            {{- include "decodewatch.probe" (dict "root" . "path" "/-/healthy") | nindent 12 }}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            {{- include "decodewatch.probe" (dict "root" . "path" "/-/healthy") | nindent 12 }}
          readinessProbe:
            {{- include "decodewatch.probe" (dict "root" . "path" "/-/ready") | nindent 12 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/decodewatch, readOnly: true}
            - {name: state, mountPath: /var/lib/decodewatch}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.credentialsSecret }}
            - {name: credentials, mountPath: /run/credentials/decodewatch, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ include "decodewatch.name" . }}}}
        - {name: tmp, emptyDir: {}}
        {{- if not .Values.persistence.enabled }}
        - {name: state, emptyDir: {}}
        {{- end }}
        {{- with .Values.credentialsSecret }}
        - {name: credentials, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.persistence.size }}}
  {{- end }}
