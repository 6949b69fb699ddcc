# docs/guides/helm.md is the guide. Only `image` has no default.

# The image that you built from deploy/Dockerfile and pushed, with its tag or digest.
image: ""
imagePullPolicy: IfNotPresent
# Such as [{name: registry-login}].
imagePullSecrets: []

# Where people and jobs reach the portal, with no path. The default suits `kubectl port-forward`.
url: http://127.0.0.1:8000

# A Secret of yours with DATABASE_URL, REDIS_URL and GPUPORTAL_SECRET_KEY. Any other key of it becomes a
# variable too, such as EMAIL_URL. The chart never makes, changes or deletes it.
existingSecret: gpuportal
# Variables that are no secret, such as {GPUPORTAL_TIME_ZONE: Europe/Paris}. See docs/reference/settings.md.
settings: {}
# A ConfigMap of yours with the keys passwd and group: the Unix accounts that jobs run as. It can come later.
unixAccounts: gpuportal-accounts

jobs:
  # With false, the portal's account can only watch the cluster.
  govern: true
  # Where jobs run. It cannot be the portal's own.
  namespace: gpuportal-jobs
  # With false, it must exist. One that the chart makes outlasts `helm uninstall`.
  createNamespace: true
  # A Pod template with hostPath, hostNetwork or IPC_LOCK needs privileged.
  podSecurity: baseline

telemetry:
  # That of dcgm-exporter's Pods, such as gpu-operator. The portal can then send a GET to any Pod there.
  namespace: ""

# The data folder, which holds the logs of ended runs. Its claim outlasts `helm uninstall`.
persistence:
  size: 50Gi
  # Empty for the cluster's default.
  storageClass: ""
  accessMode: ReadWriteOnce
  # A claim of yours, in place of a new one.
  existingClaim: ""

# Whole portals, which stand in for each other. More than one needs ReadWriteMany, and 0 stops the portal.
replicas: 1
# The web server's processes in each.
webWorkers: 4

service:
  type: ClusterIP
  port: 80
  annotations: {}

# For the host of `url`.
ingress:
  enabled: false
  className: ""
  annotations: {}
  # The Secret with its certificate, unless the controller has one for it.
  tlsSecret: ""

networkPolicy:
  # If any are given, only these may connect to the portal. Each is a peer of a NetworkPolicy, such as
  # {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: traefik}}}.
  from: []

resources:
  web: {requests: {cpu: 500m, memory: 512Mi}}
  dispatcher: {requests: {cpu: 500m, memory: 512Mi}}
  worker: {requests: {cpu: 250m, memory: 512Mi}}
  beat: {requests: {cpu: 50m, memory: 128Mi}}

# The ids are those of the image's user.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 999
  runAsGroup: 999
  fsGroup: 999
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# For all containers: another cluster's kubeconfig, say, or the certificate of your database.
extraVolumes: []
extraVolumeMounts: []
