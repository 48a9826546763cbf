# decodewatch beside vLLM. Copy the second container and its volume into your own Deployment, and name your image.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: chat}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: chat
        # What sidecar-podmonitor.yaml looks for.
        decodewatch: sidecar
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.35.0
          args: [HuggingFaceTB/SmolLM2-135M-Instruct, --port, "8000"]
          env:
            - {name: HOME, value: /home/vllm}
            - {name: USER, value: vllm}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /health, port: http}
          resources:
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/vllm}
            - {name: shm, mountPath: /dev/shm}

        # A pod is unready while any of its containers is down or fails a probe. So this one has no probes, needs no
        # ConfigMap or Secret in order to start, and restarts the daemon itself. As an init container with
        # restartPolicy: Always, it would also hold up vLLM's start.
        - name: decodewatch
          image: decodewatch:0.2.0
          command:
            - sh
            - -c
            - |
              trap 'kill "$child"; wait; exit 0' TERM
              # In KiB, and below the container's limit, at which the kernel would end this shell too.
              ulimit -d 393216
              while true; do
                decodewatch run & child=$!
                wait "$child"
                echo "decodewatch ended with status $?; it starts again in 5 s" >&2
                sleep 5 & child=$!
                wait "$child"
              done
          env:
            # CHAT is the target's name in metrics and alerts: give each Deployment its own.
            - {name: DECODEWATCH_TARGETS__CHAT__URL, value: "http://127.0.0.1:8000"}
            # Prometheus's rules compare each revision with the last. In a StatefulSet, name controller-revision-hash,
            # and in an Argo Rollout, rollouts-pod-template-hash.
            - name: DECODEWATCH_TARGETS__CHAT__LABELS__REVISION
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['pod-template-hash']"}
            - {name: DECODEWATCH_LISTEN, value: ":9847"}
            - {name: DECODEWATCH_STATE_DIR, value: /var/lib/decodewatch}
            - {name: DECODEWATCH_HISTORY__MAX_SIZE, value: 64MiB}
            # If vLLM wants a key:
            # - {name: DECODEWATCH_TARGETS__CHAT__API_KEY_ENV, value: VLLM_API_KEY}
            # - name: VLLM_API_KEY
            #   valueFrom:
            #     secretKeyRef: {name: chat, key: api-key, optional: true}
          ports:
            - {name: decodewatch, containerPort: 9847}
          # No CPU limit: a round during which the prober is throttled is discarded.
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: decodewatch, mountPath: /var/lib/decodewatch, subPath: state}
            - {name: decodewatch, mountPath: /tmp, subPath: tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
        # No sizeLimit: passing one evicts the whole pod.
        - {name: decodewatch, emptyDir: {}}
