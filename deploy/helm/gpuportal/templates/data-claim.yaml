{{- if not .Values.persistence.existingClaim -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "gpuportal.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuportal.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ .Values.persistence.accessMode }}]
  resources:
    requests: {storage: {{ .Values.persistence.size | quote }}}
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
