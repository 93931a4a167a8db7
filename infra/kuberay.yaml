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
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          securityContext: {runAsNonRoot: true}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: verascope:gpu
              env:
                - name: HF_TOKEN
                  valueFrom:
                    secretKeyRef: {name: hugging-face, key: token, optional: true}
              resources:
                requests: {cpu: "8", memory: 48Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "8", memory: 48Gi, nvidia.com/gpu: "1"}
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
