{{- if not .Values.auth.existingSecret }}
{{- /* An upgrade keeps the random values of the install. */}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "weir.name" .)).data | default dict }}
{{- $password := get $kept "admin-password" | b64dec | default (randAlphaNum 32) }}
{{- $secret := .Values.auth.clusterSecret | default (get $kept "cluster-secret" | b64dec) | default (randAlphaNum 48) }}
{{- $users := .Values.auth.users | default (list (dict "name" "admin" "role" "admin" "password" $password)) }}
apiVersion: v1
kind: Secret
metadata: {{- include "weir.metadata" (list . "") | nindent 2 }}
data:
  cluster-secret: {{ $secret | b64enc | quote }}
  users.json: {{ toJson $users | b64enc | quote }}
  {{- if not .Values.auth.users }}
  admin-password: {{ $password | b64enc | quote }}
  {{- end }}
{{- end }}
