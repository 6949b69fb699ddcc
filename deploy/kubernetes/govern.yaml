# What the portal needs to run jobs, on top of watch.yaml. Jobs have a namespace of their own, because
# whoever can create a Pod can read every Secret beside it.
apiVersion: v1
kind: Namespace
metadata:
  name: gpuportal-jobs
  labels:
    # Keeps even the portal's account from privileged Pods. A template with hostPath, hostNetwork or
    # IPC_LOCK needs "privileged" here.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuportal-govern
  namespace: gpuportal-jobs
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # A run's Service gives rank 0 its address, and records whether the run may start.
  - apiGroups: [""]
    resources: [services]
    verbs: [create, get, list, patch, delete]
  # A job's variables. Kubernetes deletes the Secret with the run's Service.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # Only events show that an image is being pulled.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # For sessions. Each gets an account that opens its one Pod, and the portal can grant only what it holds.
  - apiGroups: [""]
    resources: [pods/exec, pods/portforward]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [serviceaccounts, serviceaccounts/token]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpuportal-govern
  namespace: gpuportal-jobs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpuportal-govern}
subjects:
  - {kind: ServiceAccount, name: gpuportal, namespace: gpuportal}
---
# When a silent node was last heard from, which is when its runs stop being charged.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuportal-heartbeats
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpuportal-heartbeats
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpuportal-heartbeats}
subjects:
  - {kind: ServiceAccount, name: gpuportal, namespace: gpuportal}
