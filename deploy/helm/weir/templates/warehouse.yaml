{{- $volume := .Values.warehouse.volume }}
{{- if not (or .Values.warehouse.url $volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "weir.metadata" (list . "-warehouse") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ $volume.accessMode }}]
  {{- with $volume.storageClassName }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ $volume.size }}}
{{- end }}
