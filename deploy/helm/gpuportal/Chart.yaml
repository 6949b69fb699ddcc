apiVersion: v2
name: gpuportal
description: Shares a lab's GPUs by budget. See docs/guides/helm.md.
type: application
version: 0.1.0
appVersion: 0.1.0
# The suffix lets in the versions of hosted clusters, such as 1.31.4-gke.1.
kubeVersion: ">=1.31.0-0"
