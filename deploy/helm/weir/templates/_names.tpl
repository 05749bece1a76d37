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
{{ .Values.tls.secretName | empty | ternary "http" "https" }}://{{ include "weir.name" . }}-etcd:2379
{{- end }}
