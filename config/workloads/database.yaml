# A mistake, on purpose: the budget never lets the only pod go. The pod is kept and reported, and lint warns of it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: database
spec:
  replicas: 1
  serviceName: database
  selector:
    matchLabels: {app: database}
  template:
    metadata:
      labels: {app: database}
      annotations:
        pod.kubernetes.io/lifetime: 29d
    spec:
      containers:
        - name: database
          image: redis
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: database
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: database}
