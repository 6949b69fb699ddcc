{{- define "gpuportal.name" -}}
{{ contains "gpuportal" .Release.Name | ternary .Release.Name (print .Release.Name "-gpuportal") }}
{{- end }}

{{/* For objects outside the release's namespace, where another release may have the same name. */}}
{{- define "gpuportal.clusterWideName" -}}
{{ .Release.Namespace }}:{{ include "gpuportal.name" . }}
{{- end }}

{{- define "gpuportal.selector" -}}
app.kubernetes.io/name: gpuportal
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gpuportal.labels" -}}
{{ include "gpuportal.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "gpuportal.host" -}}
{{ (urlParse .Values.url).hostname | lower }}
{{- end }}

{{- define "gpuportal.requiredKeys" -}}
DATABASE_URL REDIS_URL GPUPORTAL_SECRET_KEY
{{- end }}
