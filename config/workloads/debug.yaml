# A bare pod has no replacement, so its lifetime is a time limit.
apiVersion: v1
kind: Pod
metadata:
  name: debug
  labels: {app: debug}
  annotations:
    pod.kubernetes.io/lifetime: 8h
spec:
  containers:
    - name: shell
      image: busybox
      args: [sleep, infinity]
