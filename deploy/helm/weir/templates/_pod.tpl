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

{{/* The pod of a coordinator or a worker. Takes the root, the role, the host and the port that it listens on, and its own flags. */}}
{{- define "weir.pod" -}}
{{- $root := .root }}
{{- $values := $root.Values }}
{{- $own := get $values .role }}
{{- $isCoordinator := eq .role "coordinator" }}
{{- $name := include "weir.name" $root }}
{{- $tls := include "weir.tlsSecret" $root }}
{{- $scheme := $values.tls.enabled | ternary "HTTPS" "HTTP" }}
{{- $etcdTls := $values.etcd.endpoints | empty | ternary (dict "secretName" $tls "clientCertificate" true) $values.etcd.tls -}}
metadata:
  labels:
    {{- include "weir.component" (list $root .role) | nindent 4 }}
    {{- with $own.podLabels }}{{ toYaml . | nindent 4 }}{{ end }}
  annotations:
    {{- /* A process reads the cluster's secret and its certificate once, so new ones must restart it. */}}
    checksum/auth: {{ list $values.auth.clusterSecret $values.tls | toJson | sha256sum | quote }}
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
        - --listen={{ .host }}:{{ .port }}
        - --http=:8080
        - --cluster={{ $name }}.{{ $root.Release.Namespace }}
        - --log-format={{ $values.logFormat }}
        - {{ join "," $values.etcd.endpoints | default (include "weir.etcdUrl" $root) | printf "--etcd=%s" | quote }}
        {{- if $etcdTls.secretName }}
        - --etcd-ca=/etc/weir/etcd/ca.crt
        {{- if $etcdTls.clientCertificate }}
        - --etcd-cert=/etc/weir/etcd/tls.crt
        - --etcd-key=/etc/weir/etcd/tls.key
        {{- end }}
        {{- end }}
        {{- if $tls }}
        - --tls-cert=/etc/weir/tls/tls.crt
        - --tls-key=/etc/weir/tls/tls.key
        - --tls-ca=/etc/weir/tls/ca.crt
        - --tls-domain={{ $values.tls.domain | default $name }}
        {{- else }}
        - --insecure
        {{- end }}
        - --spill-limit={{ include "weir.room" $own.spill.size }}
        - --cache-dir=/cache
        - --cache-size={{ include "weir.room" $own.cache.size }}
        {{- with $own.memory }}
        - --memory={{ . }}
        {{- end }}
        {{- with concat .args $own.extraArgs }}{{ toYaml . | nindent 8 }}{{ end }}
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
        - {name: cache, mountPath: /cache}
        {{- if not $values.warehouse.url }}
        - {name: warehouse, mountPath: /warehouse}
        {{- end }}
        {{- if $isCoordinator }}
        - {name: users, mountPath: /etc/weir/users, readOnly: true}
        {{- end }}
        {{- if $tls }}
        - {name: tls, mountPath: /etc/weir/tls, readOnly: true}
        {{- end }}
        {{- if $etcdTls.secretName }}
        - {name: etcd-tls, mountPath: /etc/weir/etcd, readOnly: true}
        {{- end }}
  volumes:
    {{- range $use, $volume := pick $own "spill" "cache" }}
    - name: {{ $use }}
      {{- if $volume.storageClassName }}
      ephemeral:
        volumeClaimTemplate:
          spec:
            accessModes: [ReadWriteOnce]
            storageClassName: {{ $volume.storageClassName | quote }}
            resources:
              requests: {storage: {{ $volume.size }}}
      {{- else }}
      emptyDir: {sizeLimit: {{ $volume.size }}}
      {{- end }}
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
    {{- with $tls }}
    - name: tls
      secret: {secretName: {{ . | quote }}}
    {{- end }}
    {{- with $etcdTls.secretName }}
    - name: etcd-tls
      secret: {secretName: {{ . | quote }}}
    {{- end }}
{{- end }}
