# Probe each replica directly, because a load balancer can hide a hung pod.
listen: ":9847"
# shard: auto/3                     # in a StatefulSet of three

budget:
  requests_in_flight: 50

targets:
  chat:
    url: http://vllm-headless.serving.svc:8000
    discover_dns: true              # each address of a headless Service
    labels: {team: search}
  # pods:                           # in a cluster: each ready pod, with its name, node, image and revision
  #   url: http://chat.serving.svc:8000
  #   kubernetes: {service: chat, namespace: serving}
  batch:
    url: http://batch               # gives the scheme and any prefix; the files give the hosts
    file_sd: [files/pods.json]
    max_waiting: 200                # this server's queue is always long, so skip probing only above this

probes:
  fleet:
    workloads: [json-flat, json-union]
