{{/* What values.schema.json cannot say, or cannot say in a sentence. */}}
{{- define "gpuportal.checks" -}}
{{- if not .Values.image }}
  {{- fail "Set image to the one that you built from deploy/Dockerfile and pushed. None is published." }}
{{- end }}
{{- if not (regexMatch "^https?://[A-Za-z0-9.-]+(:[0-9]+)?/?$" .Values.url) }}
  {{- fail "Set url to an address with no path, such as https://portal.example.org." }}
{{- end }}
{{- if and .Values.ingress.enabled (regexMatch "^(localhost|[0-9.]+)$" (include "gpuportal.host" .)) }}
  {{- fail "An Ingress needs a host name. Set url to the portal's, such as https://portal.example.org." }}
{{- end }}
{{- if and .Values.ingress.tlsSecret (hasPrefix "http://" .Values.url) }}
  {{- fail "With ingress.tlsSecret, url must start with https://, or nobody could sign in." }}
{{- end }}
{{- if and .Values.jobs.govern (eq .Values.jobs.namespace .Release.Namespace) }}
  {{- fail "jobs.namespace cannot be the portal's own: whoever makes Pods there can read the portal's Secret." }}
{{- end }}
{{- if and (gt (int .Values.replicas) 1) (ne .Values.persistence.accessMode "ReadWriteMany") }}
  {{- fail "Several replicas share the data folder, so persistence.accessMode must be ReadWriteMany." }}
{{- end }}

{{- $required := include "gpuportal.requiredKeys" . | splitList " " }}
{{- $secrets := concat $required (list "GPUPORTAL_OLD_SECRET_KEYS" "GPUPORTAL_OIDC_CLIENT_SECRET" "EMAIL_URL") }}
{{- $refusals := dict
  "GPUPORTAL_URL" "Set url instead."
  "GPUPORTAL_DATA_DIR" "The data folder is on the volume of persistence."
  "GPUPORTAL_DEMO" "It would let anyone sign in."
}}
{{- range $name, $_ := .Values.settings }}
  {{- if has $name $secrets }}
    {{- fail (printf "Put %s in the Secret %s. Anyone who may list Pods can read settings." $name $.Values.existingSecret) }}
  {{- else if hasKey $refusals $name }}
    {{- fail (printf "%s cannot be in settings. %s" $name (get $refusals $name)) }}
  {{- end }}
{{- end }}

{{- /* A Secret that is not there yet may be on its way, and the Pod waits for it. */}}
{{- with lookup "v1" "Secret" .Release.Namespace .Values.existingSecret }}
  {{- $secret := . }}
  {{- range $required }}
    {{- if not (dig "data" . "" $secret | b64dec | trim) }}
      {{- fail (printf "The Secret %s has no %s. It needs %s." $.Values.existingSecret . (join ", " $required)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
