# All that the portal needs to watch a cluster. Its account can change nothing.
apiVersion: v1
kind: Namespace
metadata:
  name: gpuportal
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpuportal
  namespace: gpuportal
automountServiceAccountToken: false
---
# Kubernetes fills this in with a token that lasts until the Secret is deleted.
apiVersion: v1
kind: Secret
metadata:
  name: gpuportal-token
  namespace: gpuportal
  annotations:
    kubernetes.io/service-account.name: gpuportal
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuportal-watch
rules:
  # Everyone's Pods, to see which GPUs, CPUs and memory are taken.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuportal-watch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuportal-watch}
subjects:
  - {kind: ServiceAccount, name: gpuportal, namespace: gpuportal}
