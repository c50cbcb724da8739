apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - pod-reaper.yaml
# Name the image that you built and pushed:
#   kustomize edit set image pod-reaper=REGISTRY/pod-reaper:0.1.0
