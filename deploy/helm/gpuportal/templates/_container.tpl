{{/*
What the portal's containers have in common. It takes the chart's context as `root`, the name of the `data`
volume, the `resources`, and whether the container `reachesTheCluster`.
*/}}
{{- define "gpuportal.container" -}}
{{- $values := .root.Values -}}
image: {{ $values.image | quote }}
imagePullPolicy: {{ $values.imagePullPolicy }}
envFrom:
  - secretRef: {name: {{ $values.existingSecret | quote }}}
env:
  {{- /* By name too, so that no container starts without one, on SQLite or with a key of its own. */}}
  {{- range include "gpuportal.requiredKeys" . | splitList " " }}
  - name: {{ . }}
    valueFrom:
      secretKeyRef: {name: {{ $values.existingSecret | quote }}, key: {{ . }}}
  {{- end }}
  {{- range $name, $value := include "gpuportal.variables" .root | fromJson }}
  - name: {{ $name | quote }}
    {{- /* The kubelet would replace $(NAME). */}}
    value: {{ kindIs "string" $value | ternary $value (toJson $value) | replace "$" "$$" | quote }}
  {{- end }}
resources: {{ toJson .resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - {name: {{ .data }}, mountPath: /var/lib/gpuportal}
  - {name: tmp, mountPath: /tmp}
  {{- if .reachesTheCluster }}
  - {name: service-account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  - {name: unix-accounts, mountPath: /var/lib/extrausers, readOnly: true}
  {{- end }}
  {{- range $values.extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "gpuportal.variables" -}}
{{- $service := printf "%s.%s.svc" (include "gpuportal.name" .) .Release.Namespace -}}
{{- /* The Service's name is for Prometheus and for collectors. */ -}}
{{- $hosts := list (include "gpuportal.host" .) "127.0.0.1" "localhost" $service | uniq | join "," -}}
{{- /* A folder inside the volume, since only its owner can make it private. */ -}}
{{- $own := dict "GPUPORTAL_URL" .Values.url "GPUPORTAL_DATA_DIR" "/var/lib/gpuportal/data" -}}
{{ merge $own .Values.settings (dict "GPUPORTAL_ALLOWED_HOSTS" $hosts) | toJson }}
{{- end }}

{{/*
Not /healthz, which fails while the dispatcher or the database is away. That would take the pages down just when
they have something to say. The headers keep the answer from being a redirect to HTTPS.
*/}}
{{- define "gpuportal.probe" -}}
httpGet:
  port: http
  path: /static/logo.svg
  httpHeaders:
    - {name: Host, value: {{ include "gpuportal.host" . | quote }}}
    - {name: X-Forwarded-Proto, value: https}
timeoutSeconds: 10
{{- end }}
