# A Ray cluster whose GPU workers scale from none. It needs a KubeRay that has `authOptions`; see docs/deployment.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: verascope
spec:
  rayVersion: "2.61.0"
  # KubeRay makes a random token, in a Secret with the cluster's name.
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 300
    env:
      - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0"
      disable-usage-stats: "true"
    template:
      spec:
        securityContext: {runAsNonRoot: true}
        containers:
          - name: ray-head
            image: verascope:cpu
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          securityContext: {runAsNonRoot: true, fsGroup: 1000}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: verascope:gpu
              env:
                - name: HF_TOKEN
                  valueFrom:
                    secretKeyRef: {name: hugging-face, key: token, optional: true}
              # A replica never spans pods, so a worker needs at least --tensor-parallel GPUs.
              resources:
                requests: {cpu: "16", memory: 96Gi, nvidia.com/gpu: "2"}
                limits: {cpu: "16", memory: 96Gi, nvidia.com/gpu: "2"}
              volumeMounts:
                - {name: models, mountPath: /models}
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - name: models
              persistentVolumeClaim: {claimName: verascope-models}
            # The processes of a tensor-parallel engine talk through it.
            - name: shared-memory
              emptyDir: {medium: Memory, sizeLimit: 32Gi}
---
# Without it, every new worker would download its models and compile its kernels again.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: verascope-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 500Gi}
---
# Ray runs any code that reaches it. Only its own pods and labelled clients may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: verascope
spec:
  podSelector:
    matchLabels: {ray.io/cluster: verascope}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {ray.io/cluster: verascope}
    - from:
        - podSelector:
            matchLabels: {verascope/client: "true"}
      ports:
        - port: 10001
