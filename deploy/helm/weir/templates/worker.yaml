{{- $autoscaling := .Values.worker.autoscaling }}
{{- /* A worker advertises the address that it listens on, and puts one of IPv6 in brackets. */}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "weir.metadata" (list . "-worker") | nindent 2 }}
spec:
  {{- if not $autoscaling.enabled }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "weir.component" (list . "worker") | nindent 6 }}
  template: {{- include "weir.pod" (dict "root" . "role" "worker" "host" "$(POD_IP)" "port" 50052 "args" list) | nindent 4 }}
{{- if $autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "weir.metadata" (list . "-worker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "weir.name" . }}-worker}
  minReplicas: {{ $autoscaling.minReplicas }}
  maxReplicas: {{ $autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $autoscaling.targetCPUUtilizationPercentage }}}
  behavior:
    # A statement that outlasts a worker's drain runs again, so workers leave one at a time.
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
{{- end }}
