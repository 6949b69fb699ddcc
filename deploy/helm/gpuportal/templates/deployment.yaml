{{- include "gpuportal.checks" . -}}
{{- $name := include "gpuportal.name" . -}}
{{- $resources := .Values.resources -}}
# One Pod is a whole portal, since its parts share the data folder, and most volumes serve only one node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuportal.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # The old release has stopped before the new one migrates the database.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "gpuportal.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gpuportal.labels" . | nindent 8 }}
      annotations: {{ merge (dict "kubectl.kubernetes.io/default-container" "web") .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ $name }}
      # The token is mounted only where it is needed.
      automountServiceAccountToken: false
      # They would be variables such as GPUPORTAL_PORT.
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "gpuportal.selector" . | nindent 14 }}
      initContainers:
        - name: migrate
          args: [manage, migrate, --no-input]
          {{- include "gpuportal.container" (dict "root" . "data" "data" "resources" $resources.worker) | nindent 10 }}
      containers:
        # It checks connections, and reads the logs of Pods.
        - name: web
          args: [serve, web, --bind, "0.0.0.0:8000", --workers, "{{ .Values.webWorkers }}"]
          ports: [{name: http, containerPort: 8000}]
          startupProbe:
            {{- include "gpuportal.probe" . | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            {{- include "gpuportal.probe" . | nindent 12 }}
            failureThreshold: 6
          livenessProbe:
            {{- include "gpuportal.probe" . | nindent 12 }}
            failureThreshold: 18
          {{- include "gpuportal.container" (dict "root" . "data" "data" "resources" $resources.web "reachesTheCluster" true) | nindent 10 }}
        - name: dispatcher
          args: [serve, dispatcher]
          {{- include "gpuportal.container" (dict "root" . "data" "data" "resources" $resources.dispatcher "reachesTheCluster" true) | nindent 10 }}
        # It reads dcgm-exporter's Pods, and looks for logs that have stalled.
        - name: worker
          args: [serve, worker]
          {{- include "gpuportal.container" (dict "root" . "data" "data" "resources" $resources.worker "reachesTheCluster" true) | nindent 10 }}
        # It keeps only its timers, in a file that two replicas cannot share.
        - name: beat
          args: [serve, beat]
          {{- include "gpuportal.container" (dict "root" . "data" "timers" "resources" $resources.beat) | nindent 10 }}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}
        - {name: timers, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: unix-accounts
          configMap: {name: {{ .Values.unixAccounts | quote }}, optional: true}
        - name: service-account
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3600}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
