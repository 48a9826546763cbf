# For Flagger, and a decodewatch with one shard whose target finds the pods of both the primary and the canary:
#
#   kubernetes: {selector: "app in (chat, chat-primary)", namespace: llm}
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: chat
spec:
  provider: kubernetes
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat}
  # The default of 10 minutes would roll back a large model while it loads.
  progressDeadlineSeconds: 3600
  service: {port: 8000}
  analysis:
    interval: 1m
    iterations: 5
    threshold: 2
    # Flagger reads only the status, which is 200 if the verdict is the expected one. While it is undecided, the canary waits.
    webhooks:
      - name: decodewatch-passes
        type: confirm-promotion
        url: http://decodewatch.decodewatch.svc:9847/api/v1/gate?target=chat&canary=true&expect=pass
      - name: decodewatch-fails
        type: rollback
        url: http://decodewatch.decodewatch.svc:9847/api/v1/gate?target=chat&canary=true&expect=fail
