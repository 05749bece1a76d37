image:
  # Build it from deploy/Dockerfile, and push it where the cluster can pull it.
  repository: weir
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

warehouse:
  # An s3://, abfss:// or gs:// URL. If empty, the warehouse is the volume below.
  url: ""
  # A secret whose keys become variables of every Weir pod, such as AWS_ACCESS_KEY_ID.
  credentialsSecret: ""
  # Other URLs that statements may use.
  allowPaths: []
  # Every pod mounts it. A claim that the chart makes outlives the release.
  volume:
    existingClaim: ""
    storageClassName: ""
    accessMode: ReadWriteMany
    size: 100Gi

auth:
  # A secret with the keys users.json and cluster-secret. It replaces the two values below.
  existingSecret: ""
  # Each has a name, a role (admin, write, read or restricted), and a password_hash, a password or a token.
  # If empty, there is one user, admin, with a random password.
  users: []
  # If empty, a random one.
  clusterSecret: ""

tls:
  # For clients, workers and the bundled etcd. Without it, passwords and rows cross the network in the clear.
  enabled: true
  # A secret with tls.crt, tls.key and ca.crt. If empty, the chart makes an authority and a certificate, for ten years.
  secretName: ""
  # More names for that certificate, such as a load balancer's.
  hosts: []
  # The name that workers are verified by, since they advertise an IP. Empty means the name of the service.
  domain: ""

# Server-wide defaults, such as weir.statement.timeoutSeconds: 600
settings: {}
logFormat: json
# More variables for every Weir pod, in Kubernetes' form.
env: []

serviceAccount:
  # An account to use instead of the chart's own.
  existingName: ""
  # For the cloud's workload identity.
  annotations: {}

service:
  type: ClusterIP
  port: 50051
  # ClientIP keeps a browser, or a client that connects anew, with its session. AWS's load balancers refuse it.
  sessionAffinity: None
  annotations: {}

coordinator:
  replicas: 2
  # --memory. Empty means 60% of the container's limit.
  memory: ""
  resources:
    requests: {cpu: 1, memory: 4Gi}
    limits: {memory: 4Gi}
  # The volumes for spill files and for the cache of remote data. Weir fills at most four fifths of each.
  # With a storage class, each pod gets a claim; without, it uses the node's disk.
  spill: {size: 20Gi, storageClassName: ""}
  cache: {size: 2Gi, storageClassName: ""}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  # More flags, such as --max-statements=32
  extraArgs: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  # Unused while autoscaling is enabled.
  replicas: 2
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    targetCPUUtilizationPercentage: 70
  memory: ""
  resources:
    requests: {cpu: 2, memory: 8Gi}
    limits: {memory: 8Gi}
  spill: {size: 50Gi, storageClassName: ""}
  cache: {size: 10Gi, storageClassName: ""}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  extraArgs: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

etcd:
  # The URLs of an external etcd. Releases may share one. If empty, the chart runs one.
  endpoints: []
  # For an external etcd: a secret with ca.crt, and with tls.crt and tls.key if clientCertificate is true.
  tls: {secretName: "", clientCertificate: false}
  # For the bundled etcd.
  image: gcr.io/etcd-development/etcd:v3.5.12
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []

networkPolicy:
  # Closes the workers' and the bundled etcd's ports to all but the release's pods.
  enabled: true
  # The peers that may reach the coordinators. Empty means any.
  clients: []
  # The peers that may reach the HTTP port of every Weir pod. Empty means any.
  monitoring: []
