image:
  # Required: where you pushed the image that deploy/container/Dockerfile builds.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required: the daemon's configuration, less listen, state_dir and shard. Running pods follow a change.
#
# config:
#   targets:
#     chat:
#       url: http://chat.llm.svc:8000
#       # Probes each pod. Only then do the pods get a token, which may list and watch pods and this Service.
#       kubernetes: {service: chat, namespace: llm}
#       api_key_file: chat
config: {}

# Files beside the configuration, by name: schemas, grammars, prompts, CA certificates, file_sd lists.
files: {}

# A Secret of yours. A bare api_key_file, ca_file, cert_file or key_file names one of its keys.
# It is mounted at /run/credentials/decodewatch.
credentialsSecret: ""

# The number of pods, which split the replicas between them. Change it here, never with kubectl scale.
shards: 1

# Empty is every address of IPv4 and IPv6.
listenHost: ""

# Only these peers may reach port 9847. Each entry of `from` is a NetworkPolicy's peer. Name Prometheus, and Argo
# Rollouts or Flagger if they ask the gate. With `egress`, a list of NetworkPolicy rules, the pods may reach nothing else:
# allow DNS, the targets and, for `kubernetes`, the API server.
networkPolicy:
  enabled: false
  from:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  egress: []

# Without a volume, a new pod has no history and learns its baselines again.
persistence:
  enabled: true
  # Above config.history.max_size, which is 1GiB unless set.
  size: 2Gi
  # The default is the cluster's.
  storageClass: ""

# No CPU limit: a round during which the prober is throttled is discarded.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}

# These three need the Prometheus Operator, and the labels that its selectors ask for.
serviceMonitor:
  enabled: false
  labels: {}
  # Fields of the endpoint, such as scheme, tlsConfig or basicAuth.
  endpoint: {interval: 60s}
# The rules and the dashboards cover every decodewatch, so enable them in one release only.
prometheusRule:
  enabled: false
  labels: {}
  # The starts of the links in alerts: your Grafana, and where you publish the docs folder. Without them, Prometheus's
  # external labels grafana_url and decodewatch_docs_url serve, or else the links are relative, and dead in a pager.
  grafanaUrl: ""
  docsUrl: ""
# An AlertmanagerConfig in which a cause mutes its symptoms. By default the Operator applies it to the alerts of the
# release's namespace alone.
inhibitions:
  enabled: false
  labels: {}

# A ConfigMap for each dashboard, for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

# On OpenShift, set the three numbers to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

env: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
