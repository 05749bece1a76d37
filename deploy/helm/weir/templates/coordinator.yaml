{{- $args := list (printf "--warehouse=%s" (.Values.warehouse.url | default "/warehouse")) "--users=/etc/weir/users/users.json" }}
{{- range .Values.warehouse.allowPaths }}
{{- $args = append $args (printf "--allow-path=%s" .) }}
{{- end }}
{{- range $name, $value := .Values.settings }}
{{- /* Helm reads every number as a float, and would print a large one with an exponent. */}}
{{- $args = append $args (printf "--set=%s=%s" $name (kindIs "string" $value | ternary $value (toJson $value))) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "weir.metadata" (list . "-coordinator") | nindent 2 }}
spec:
  replicas: {{ .Values.coordinator.replicas }}
  selector:
    matchLabels: {{- include "weir.component" (list . "coordinator") | nindent 6 }}
  template: {{- include "weir.pod" (dict "root" . "role" "coordinator" "host" "" "port" 50051 "args" $args) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" (list . "") | nindent 2 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  sessionAffinity: {{ .Values.service.sessionAffinity }}
  selector: {{- include "weir.component" (list . "coordinator") | nindent 4 }}
  ports:
    - {name: grpc, port: {{ .Values.service.port }}, targetPort: grpc}
    - {name: http, port: 8080, targetPort: http}
