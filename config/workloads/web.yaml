# The usual case: the annotation stands in the pod template, and the Deployment is restarted without downtime.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        pod.kubernetes.io/lifetime: 29d
    spec:
      containers:
        - name: web
          image: nginx
