{{- if not .Values.etcd.endpoints }}
{{- $tls := include "weir.tlsSecret" . }}
# One member without a lasting disk is enough: it holds only leases, which workers take again by themselves.
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "weir.metadata" (list . "-etcd") | nindent 2 }}
spec:
  replicas: 1
  # Two members that know nothing of each other would each list some of the workers.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "weir.component" (list . "etcd") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "weir.component" (list . "etcd") | nindent 8 }}
    spec:
      {{- include "weir.podSecurity" . | nindent 6 }}
      {{- pick .Values.etcd "nodeSelector" "tolerations" | toYaml | nindent 6 }}
      containers:
        - name: etcd
          image: {{ .Values.etcd.image | quote }}
          {{- include "weir.containerSecurity" . | nindent 10 }}
          command: [etcd]
          args:
            - --data-dir=/data/etcd
            - --listen-client-urls={{ $tls | empty | ternary "http" "https" }}://0.0.0.0:2379
            - --advertise-client-urls={{ include "weir.etcdUrl" . }}
            - --listen-peer-urls=http://127.0.0.1:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --auto-compaction-retention=1h
            {{- if $tls }}
            - --cert-file=/etc/weir/tls/tls.crt
            - --key-file=/etc/weir/tls/tls.key
            - --trusted-ca-file=/etc/weir/tls/ca.crt
            - --client-cert-auth
            {{- end }}
          ports:
            - {name: client, containerPort: 2379}
            - {name: http, containerPort: 2381}
          readinessProbe:
            httpGet: {path: /health, port: http, scheme: HTTP}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /health, port: http, scheme: HTTP}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.etcd.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- if $tls }}
            - {name: tls, mountPath: /etc/weir/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: data, emptyDir: {}}
        {{- with $tls }}
        - {name: tls, secret: {secretName: {{ . | quote }}}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "weir.metadata" (list . "-etcd") | nindent 2 }}
spec:
  selector: {{- include "weir.component" (list . "etcd") | nindent 4 }}
  ports:
    - {name: client, port: 2379, targetPort: client}
{{- end }}
