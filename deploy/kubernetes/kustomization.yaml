apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gateway.yaml
labels:
  - pairs:
      app.kubernetes.io/name: context-gateway
    includeSelectors: true
images:
  # Set newName to where you pushed the image.
  - name: context-gateway
    newTag: 0.1.0
configMapGenerator:
  - name: context-gateway
    files: [settings.yaml]
    options:
      disableNameSuffixHash: true # the gateway reloads its settings, so pods need no restart
