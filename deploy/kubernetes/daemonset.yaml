# The buffers end with the container, so nothing here restarts it while the keeper is alive.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: peercopyd
  labels:
    app.kubernetes.io/name: peercopyd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: peercopyd
  updateStrategy:
    type: OnDelete
  template:
    metadata:
      labels:
        app.kubernetes.io/name: peercopyd
    spec:
      # A label of your own. One that a controller manages can vanish for a moment, and the pod with it.
      nodeSelector:
        peercopy/daemon: "true"
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
        - effect: NoExecute
          operator: Exists
      # Neither preempted nor evicted when the node is short of memory.
      priorityClassName: system-node-critical
      runtimeClassName: nvidia
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 7070
        runAsGroup: 7070
        # For the Secret's files.
        fsGroup: 7070
        # The tenants' groups, to which the daemon gives their folders.
        supplementalGroups: [7071]
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # The kubelet makes the folder for root, and fsGroup does not apply to a hostPath.
        - name: own-sockets
          image: busybox:1.37
          command: [chown, "7070:7070", /run/peercopy]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 32Mi}
          volumeMounts:
            - {name: sockets, mountPath: /run/peercopy}
      containers:
        - name: peercopyd
          image: peercopy
          args: [--config, /etc/peercopy/peercopyd.toml]
          env:
            # The NVIDIA runtime shows it every GPU. It requests none, so pods can have them all.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
          ports:
            - {name: grpc, containerPort: 7070, hostPort: 7070}
            - {name: metrics, containerPort: 9464}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # No CPU limit, which would throttle the threads that poll.
          resources:
            requests: {cpu: "1", memory: 16Gi}
            limits: {memory: 16Gi}
          # The keeper, which answers even while no worker does.
          livenessProbe:
            exec:
              command: [peercopyd, --ping, "1"]
            periodSeconds: 30
            timeoutSeconds: 15
            failureThreshold: 10
          # The worker, which the keeper replaces by itself.
          readinessProbe:
            exec:
              command: [peercopy, --timeout, "5", status]
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 2
          volumeMounts:
            - {name: sockets, mountPath: /run/peercopy}
            - {name: config, mountPath: /etc/peercopy, readOnly: true}
            - {name: tls, mountPath: /etc/peercopy-tls, readOnly: true}
      volumes:
        - name: sockets
          hostPath: {path: /run/peercopy, type: DirectoryOrCreate}
        - name: config
          configMap: {name: peercopyd}
        - name: tls
          secret: {secretName: peercopyd-tls, defaultMode: 0440}
