# Port 7070 checks certificates. The metrics port checks nothing, and shows every tenant's figures.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: peercopyd
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: peercopyd
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: grpc
    - ports:
        - port: metrics
      from:
        # Where Prometheus runs.
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
