{{- if .Values.ingress.enabled -}}
{{- $host := include "gpuportal.host" . | quote -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "gpuportal.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuportal.labels" . | nindent 4 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if hasPrefix "https://" .Values.url }}
  tls:
    - hosts: [{{ $host }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    - host: {{ $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "gpuportal.name" . }}, port: {name: http}}
{{- end }}
