# One load from four pods. Name your image and server, and give the shards a common start:
#
#   kubectl create configmap decodewatch-bench --from-literal start-at="$(($(date +%s) + 180))"
#   kubectl apply -f bench.yaml
#
# When it is complete, bench-merge.yaml joins the results.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: decodewatch-bench
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 5Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: decodewatch-bench
spec:
  completionMode: Indexed
  # These two and the N of --shard are one number.
  completions: 4
  parallelism: 4
  # A shard that ran again would run alone, and meet an idle server.
  backoffLimit: 0
  template:
    metadata:
      labels: {app.kubernetes.io/name: decodewatch-bench}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: decodewatch-bench}
      containers:
        - name: bench
          image: decodewatch:0.2.0
          args:
            - bench
            - --base-url=http://chat:8000
            - --dataset=json
            # These three are totals, of which each shard takes its part.
            - --num-prompts=100000
            - --request-rate=200
            - --max-concurrency=2000
            - --shard=$(JOB_COMPLETION_INDEX)/4
            - --start-at=$(START_AT)
            - --result-filename=$(RESULTS)/$(START_AT)-shard-$(JOB_COMPLETION_INDEX).json
          env:
            - {name: RESULTS, value: /results}
            - name: START_AT
              valueFrom:
                configMapKeyRef: {name: decodewatch-bench, key: start-at}
            - name: OPENAI_API_KEY
              valueFrom:
                secretKeyRef: {name: decodewatch-bench, key: api-key, optional: true}
          # No CPU limit: throttling would be timed as the server's delay.
          resources:
            requests: {cpu: 1, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: results, mountPath: /results}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: results, persistentVolumeClaim: {claimName: decodewatch-bench}}
        - {name: tmp, emptyDir: {}}
