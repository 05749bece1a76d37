{{/* Short enough that the longest suffix, -coordinator, fits in a DNS label. */}}
{{- define "weir.name" -}}
{{- contains "weir" .Release.Name | ternary .Release.Name (printf "%s-weir" .Release.Name) | trunc 51 | trimSuffix "-" -}}
{{- end }}

{{- define "weir.secretName" -}}
{{- .Values.auth.existingSecret | default (include "weir.name" .) -}}
{{- end }}

{{- define "weir.selector" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "weir.labels" -}}
{{ include "weir.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "weir.component" -}}
{{ include "weir.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes the root and what follows the release's name. */}}
{{- define "weir.metadata" -}}
name: {{ include "weir.name" (first .) }}{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "weir.labels" (first .) | nindent 2 }}
{{- end }}

{{- define "weir.etcdUrl" -}}
{{ .Values.tls.enabled | ternary "https" "http" }}://{{ include "weir.name" . }}-etcd:2379
{{- end }}

{{/* Empty without TLS. */}}
{{- define "weir.tlsSecret" -}}
{{- if .Values.tls.enabled }}{{ .Values.tls.secretName | default (printf "%s-tls" (include "weir.name" .)) }}{{ end -}}
{{- end }}

{{/* The names in the certificate that the chart makes, as JSON. */}}
{{- define "weir.hosts" -}}
{{- $name := include "weir.name" . }}
{{- $full := printf "%s.%s" $name .Release.Namespace }}
{{- $own := list $name $full (printf "%s.svc" $full) (printf "%s.svc.cluster.local" $full) (printf "%s-etcd" $name) "localhost" }}
{{- concat $own .Values.tls.hosts (list .Values.tls.domain) | compact | uniq | toJson -}}
{{- end }}

{{/* Four fifths of a volume's size, in MiB. Kubernetes evicts a pod whose volume holds more than its size. */}}
{{- define "weir.room" -}}
{{- $units := dict "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- divf (mulf (regexFind "^[0-9.]+" .) (get $units (regexFind "[A-Za-z]+$" .)) 0.8) 1048576 | int64 | max 1 }}m
{{- end }}
