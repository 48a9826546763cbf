# Two shards probe every pod behind a headless Service, and a gateway, with the Prometheus Operator and Grafana.
# The keys are in a Secret: kubectl create secret generic decodewatch-keys --from-file gateway=./gateway.key
image:
  # Where you pushed it.
  repository: decodewatch

shards: 2
credentialsSecret: decodewatch-keys

config:
  targets:
    chat:
      url: http://chat-headless.llm.svc:8000
      discover_dns: true
    gateway:
      url: http://gateway.llm.svc:4000
      model: chat
      api_key_file: gateway
      budget: {tokens_per_day: 2000000}
  workloads:
    order:
      schema_file: order.schema.json
      prompt: Write an order for two lamps as JSON, with the item, the quantity and a long delivery note.
  probes:
    structured:
      workloads: [json-flat, order]
      schedule: 2m

files:
  # As text, since Helm sorts the keys of a map, and a server writes properties in their order.
  order.schema.json: |
    {
      "type": "object",
      "properties": {"item": {"type": "string"}, "quantity": {"type": "integer"}, "note": {"type": "string"}},
      "required": ["item", "quantity", "note"],
      "additionalProperties": false
    }

serviceMonitor:
  enabled: true
  labels: {release: prometheus}
prometheusRule:
  enabled: true
  labels: {release: prometheus}
inhibitions:
  enabled: true
dashboards:
  enabled: true

networkPolicy:
  enabled: true
