{{- define "weir.podSecurity" -}}
# Service links would add variables that begin with WEIR_, as flags do.
enableServiceLinks: false
automountServiceAccountToken: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "weir.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The pod of a coordinator or a worker. Takes the root, the role, its port, and its own flags. */}}
{{- define "weir.pod" -}}
{{- $root := .root }}
{{- $values := $root.Values }}
{{- $own := get $values .role }}
{{- $isCoordinator := eq .role "coordinator" }}
{{- $name := include "weir.name" $root }}
{{- $scheme := $values.tls.secretName | empty | ternary "HTTP" "HTTPS" }}
{{- $etcdTls := $values.etcd.endpoints | empty | ternary (dict "secretName" $values.tls.secretName "clientCertificate" true) $values.etcd.tls -}}
metadata:
  labels:
    {{- include "weir.component" (list $root .role) | nindent 4 }}
    {{- with $own.podLabels }}{{ toYaml . | nindent 4 }}{{ end }}
  annotations:
    {{- /* A process reads its credentials once, so new ones must restart it. */}}
    checksum/auth: {{ $isCoordinator | ternary $values.auth $values.auth.clusterSecret | toJson | sha256sum | quote }}
    {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080" "prometheus.io/scheme" (lower $scheme) }}
    {{- mergeOverwrite $scrape $own.podAnnotations | toYaml | nindent 4 }}
spec:
  {{- include "weir.podSecurity" $root | nindent 2 }}
  serviceAccountName: {{ $values.serviceAccount.existingName | default $name | quote }}
  # Weir drains for up to 20 seconds.
  terminationGracePeriodSeconds: 30
  {{- with pick $own "nodeSelector" "tolerations" "affinity" }}{{ toYaml . | nindent 2 }}{{ end }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "weir.component" (list $root .role) | nindent 10 }}
  containers:
    - name: {{ .role }}
      image: "{{ $values.image.repository }}:{{ $values.image.tag | default $root.Chart.AppVersion }}"
      imagePullPolicy: {{ $values.image.pullPolicy }}
      {{- include "weir.containerSecurity" $root | nindent 6 }}
      args:
        - {{ .role }}
        - --listen=0.0.0.0:{{ .port }}
        - --http=0.0.0.0:8080
        - --log-format={{ $values.logFormat }}
        - {{ join "," $values.etcd.endpoints | default (include "weir.etcdUrl" $root) | printf "--etcd=%s" | quote }}
        {{- if $etcdTls.secretName }}
        - --etcd-ca=/etc/weir/etcd/ca.crt
        {{- if $etcdTls.clientCertificate }}
        - --etcd-cert=/etc/weir/etcd/tls.crt
        - --etcd-key=/etc/weir/etcd/tls.key
        {{- end }}
        {{- end }}
        {{- if $values.tls.secretName }}
        - --tls-cert=/etc/weir/tls/tls.crt
        - --tls-key=/etc/weir/tls/tls.key
        - --tls-ca=/etc/weir/tls/ca.crt
        - --tls-domain={{ $values.tls.domain | default $name }}
        {{- end }}
        {{- with $own.memory }}
        - --memory={{ . }}
        {{- end }}
        {{- concat .args $own.extraArgs | toYaml | nindent 8 }}
      env:
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        - name: WEIR_CLUSTER_SECRET
          valueFrom:
            secretKeyRef: {name: {{ include "weir.secretName" $root | quote }}, key: cluster-secret}
        - name: TMPDIR
          value: /spill
        {{- with $values.env }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with $values.warehouse.credentialsSecret }}
      envFrom:
        - secretRef: {name: {{ . | quote }}}
      {{- end }}
      ports:
        - {name: grpc, containerPort: {{ .port }}}
        - {name: http, containerPort: 8080}
      readinessProbe:
        httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
        periodSeconds: 5
        timeoutSeconds: 5
      # Patient, since a process whose cores are all busy answers late.
      livenessProbe:
        httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
        periodSeconds: 10
        timeoutSeconds: 10
        failureThreshold: 6
      {{- if $isCoordinator }}
      # The service still sends new connections for a moment after the pod begins to stop.
      lifecycle:
        preStop:
          exec: {command: [sleep, "5"]}
      {{- end }}
      resources: {{- toYaml $own.resources | nindent 8 }}
      volumeMounts:
        - {name: spill, mountPath: /spill}
        {{- if not $values.warehouse.url }}
        - {name: warehouse, mountPath: /warehouse}
        {{- end }}
        {{- if $isCoordinator }}
        - {name: users, mountPath: /etc/weir/users, readOnly: true}
        {{- end }}
        {{- if $values.tls.secretName }}
        - {name: tls, mountPath: /etc/weir/tls, readOnly: true}
        {{- end }}
        {{- if $etcdTls.secretName }}
        - {name: etcd-tls, mountPath: /etc/weir/etcd, readOnly: true}
        {{- end }}
  volumes:
    - name: spill
      {{- if $own.spill.storageClassName }}
      ephemeral:
        volumeClaimTemplate:
          spec:
            accessModes: [ReadWriteOnce]
            storageClassName: {{ $own.spill.storageClassName | quote }}
            resources:
              requests: {storage: {{ $own.spill.size }}}
      {{- else }}
      emptyDir: {sizeLimit: {{ $own.spill.size }}}
      {{- end }}
    {{- if not $values.warehouse.url }}
    - name: warehouse
      persistentVolumeClaim:
        claimName: {{ $values.warehouse.volume.existingClaim | default (printf "%s-warehouse" $name) | quote }}
    {{- end }}
    {{- if $isCoordinator }}
    - name: users
      secret:
        secretName: {{ include "weir.secretName" $root | quote }}
        items: [{key: users.json, path: users.json}]
    {{- end }}
    {{- with $values.tls.secretName }}
    - name: tls
      secret: {secretName: {{ . | quote }}}
    {{- end }}
    {{- with $etcdTls.secretName }}
    - name: etcd-tls
      secret: {secretName: {{ . | quote }}}
    {{- end }}
{{- end }}
