apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: peercopy
resources:
  - namespace.yaml
  - daemonset.yaml
  - networkpolicy.yaml
configMapGenerator:
  - name: peercopyd
    files: [peercopyd.toml]
    # Under a fixed name, a change reaches the running pods, where a reload applies it.
    options:
      disableNameSuffixHash: true
images:
  # Set newName to where you pushed the image.
  - name: peercopy
    newName: peercopy
    newTag: 0.1.0
