{{- if not .Values.serviceAccount.existingName }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "weir.metadata" (list . "") | nindent 2 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
{{- end }}
