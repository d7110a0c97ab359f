apiVersion: v1
kind: Namespace
metadata:
  name: peercopy
  labels:
    # The lower levels forbid hostPath and hostPort. No container here is privileged.
    pod-security.kubernetes.io/enforce: privileged
