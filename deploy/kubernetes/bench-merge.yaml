# Joins the results of bench.yaml, once that Job is complete. The log is the report; the file stays on the volume.
apiVersion: batch/v1
kind: Job
metadata:
  name: decodewatch-bench-merge
spec:
  backoffLimit: 0
  template:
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
      containers:
        - name: merge
          image: decodewatch:0.2.0
          command:
            - sh
            - -c
            - exec decodewatch merge "$RESULTS/$START_AT"-shard-*.json --output "$RESULTS/$START_AT.json"
          env:
            - {name: RESULTS, value: /results}
            - name: START_AT
              valueFrom:
                configMapKeyRef: {name: decodewatch-bench, key: start-at}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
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
