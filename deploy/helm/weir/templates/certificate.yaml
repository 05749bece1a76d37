{{- if and .Values.tls.enabled (not .Values.tls.secretName) }}
{{- $name := include "weir.name" . }}
{{- $namespace := .Release.Namespace }}
{{- $hosts := include "weir.hosts" . }}
{{- /* An upgrade keeps the authority, and the certificate too unless its names change. */}}
{{- $keptAuthority := (lookup "v1" "Secret" $namespace (printf "%s-authority" $name)).data }}
{{- $kept := (lookup "v1" "Secret" $namespace (printf "%s-tls" $name)).data | default dict }}
{{- $authority := dict }}
{{- if $keptAuthority }}
{{- $authority = buildCustomCert (get $keptAuthority "ca.crt") (get $keptAuthority "ca.key") }}
{{- else }}
{{- $authority = genCA (printf "%s authority" $name) 3650 }}
{{- end }}
{{- $own := dict "Cert" (get $kept "tls.crt" | b64dec) "Key" (get $kept "tls.key" | b64dec) }}
{{- if or (not $keptAuthority) (ne (get $kept "hosts" | b64dec) $hosts) }}
{{- $own = genSignedCert $name (list "127.0.0.1" "::1") (fromJsonArray $hosts) 3650 $authority }}
{{- end }}
# No pod mounts it.
apiVersion: v1
kind: Secret
metadata: {{- include "weir.metadata" (list . "-authority") | nindent 2 }}
data:
  ca.crt: {{ $authority.Cert | b64enc | quote }}
  ca.key: {{ $authority.Key | b64enc | quote }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "weir.metadata" (list . "-tls") | nindent 2 }}
type: kubernetes.io/tls
data:
  ca.crt: {{ $authority.Cert | b64enc | quote }}
  tls.crt: {{ $own.Cert | b64enc | quote }}
  tls.key: {{ $own.Key | b64enc | quote }}
  hosts: {{ $hosts | b64enc | quote }}
{{- end }}
