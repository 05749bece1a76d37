{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $release := list (dict "podSelector" (dict "matchLabels" (include "weir.selector" . | fromYaml))) }}
{{- $monitoring := dict "port" 8080 "from" $policy.monitoring }}
{{- $rules := dict
  "coordinator" (list (dict "port" 50051 "from" $policy.clients) (dict "port" 8080 "from" $policy.clients) $monitoring)
  "worker" (list (dict "port" 50052 "from" $release) $monitoring) }}
{{- if not .Values.etcd.endpoints }}
{{- $_ := set $rules "etcd" (list (dict "port" 2379 "from" $release)) }}
{{- end }}
{{- range $component, $ingress := $rules }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "weir.metadata" (list $ (printf "-%s" $component)) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "weir.component" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range uniq $ingress }}
    - ports: [{port: {{ .port }}}]
      {{- with .from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
