# What the portal's service account may do. These are the rules of the roles of the same names in
# deploy/kubernetes, which say what each is for. A test keeps the two equal.
watch:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
govern:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [create, get, list, patch, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [create, get]}
  - {apiGroups: [""], resources: [serviceaccounts, serviceaccounts/token], verbs: [create]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [create]}
heartbeats:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
telemetry:
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get]}
