# For Argo Rollouts 1.8 or later, and a decodewatch with one shard whose target finds the pods of both revisions.
# Add this step to the Rollout, after one that starts a canary:
#
#   - analysis:
#       templates: [{templateName: decodewatch}]
#       args:
#         - {name: target, value: chat}
#         - {name: old, valueFrom: {podTemplateHashValue: Stable}}
#         - {name: new, valueFrom: {podTemplateHashValue: Latest}}
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: decodewatch
spec:
  args:
    - {name: daemon, value: "http://decodewatch.decodewatch.svc:9847"}
    - {name: target}
    - {name: old}
    - {name: new}
  metrics:
    # It asks until the verdict is pass or fail. After an hour without either, the rollout pauses as inconclusive.
    - name: decodewatch
      interval: 30s
      count: 120
      inconclusiveLimit: 120
      consecutiveSuccessLimit: 1
      failureLimit: 0
      # Argo asks again 10 s after an error, and by default aborts at the fifth. This waits out 15 minutes without the daemon.
      consecutiveErrorLimit: 90
      successCondition: result == "pass"
      failureCondition: result == "fail"
      provider:
        web:
          url: "{{args.daemon}}/api/v1/gate?target={{args.target}}&old={{args.old}}&new={{args.new}}"
          jsonPath: "{$.verdict}"
