{{- if and .Values.jobs.govern .Values.jobs.createNamespace -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Values.jobs.namespace | quote }}
  labels:
    {{- include "gpuportal.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ .Values.jobs.podSecurity }}
  annotations:
    # It holds running jobs, and the claim with everyone's checkpoints.
    helm.sh/resource-policy: keep
{{- end }}
