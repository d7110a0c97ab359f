# An example client, which stores a file through its node's daemon. Use your own image and command.
apiVersion: v1
kind: Pod
metadata:
  name: peercopy-client
  namespace: peercopy
spec:
  restartPolicy: OnFailure
  runtimeClassName: nvidia
  automountServiceAccountToken: false
  nodeSelector:
    peercopy/daemon: "true"
  tolerations:
    - key: nvidia.com/gpu
      operator: Exists
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    # The tenant's group.
    supplementalGroups: [7071]
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: client
      image: peercopy:0.1.0
      command: [peercopy, put, /etc/passwd, example]
      env:
        - {name: PEERCOPY_ENDPOINT, value: "unix:/run/peercopy/peercopy.sock"}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      resources:
        limits:
          nvidia.com/gpu: 1
      volumeMounts:
        - {name: peercopy, mountPath: /run/peercopy, readOnly: true}
  volumes:
    # The pod waits until the daemon has made the folder. DirectoryOrCreate would make it for root.
    - name: peercopy
      hostPath: {path: /run/peercopy/default, type: Directory}
