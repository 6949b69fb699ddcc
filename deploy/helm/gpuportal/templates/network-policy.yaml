{{- if .Values.networkPolicy.from -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "gpuportal.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuportal.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "gpuportal.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson .Values.networkPolicy.from }}
      ports: [{port: http}]
{{- end }}
