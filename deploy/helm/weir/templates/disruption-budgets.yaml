{{- range $role := list "coordinator" "worker" }}
{{- $budget := (get $.Values $role).disruptionBudget }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "weir.metadata" (list $ (printf "-%s" $role)) | nindent 2 }}
spec:
  maxUnavailable: {{ $budget.maxUnavailable }}
  selector:
    matchLabels: {{- include "weir.component" (list $ $role) | nindent 6 }}
{{- end }}
{{- end }}
