{{- $rules := .Files.Get "rules.yaml" | fromYaml -}}
{{- /* Each set of rules, and the namespace in which it holds. None means the whole cluster. */ -}}
{{- $places := dict "watch" "" -}}
{{- if .Values.jobs.govern }}{{ $_ := merge $places (dict "govern" .Values.jobs.namespace "heartbeats" "kube-node-lease") }}{{ end -}}
{{- with .Values.telemetry.namespace }}{{ $_ := set $places "telemetry" . }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "gpuportal.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuportal.labels" . | nindent 4 }}
automountServiceAccountToken: false
{{- range $purpose, $namespace := $places }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $name := printf "%s:%s" (include "gpuportal.clusterWideName" $) $purpose }}
{{- $metadata := dict "name" $name "labels" (include "gpuportal.labels" $ | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- get $rules $purpose | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "gpuportal.name" $ }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
