# A client certificate from Vault. No port shows it, so the init container reports it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: client
spec:
  replicas: 2
  selector:
    matchLabels: {app: client}
  template:
    metadata:
      labels: {app: client}
      annotations:
        pod.kubernetes.io/lifetime: 29d
        pod-reaper/certificate: init:fetch-cert
    spec:
      initContainers:
        - name: fetch-cert
          image: hashicorp/vault:1.18
          env:
            - {name: VAULT_ADDR, value: "https://vault.example.com:8200"}
          command: [sh, -euc]
          args:
            - |
              VAULT_TOKEN=$(vault write -field=token auth/kubernetes/login role=client \
                jwt=@/var/run/secrets/kubernetes.io/serviceaccount/token)
              export VAULT_TOKEN
              vault write -field=certificate pki/issue/client common_name=client.example.com ttl=720h \
                format=pem_bundle > /certificates/bundle.pem
              # Only the first certificate, and never the key: all who may read the pod see this.
              sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p; /END CERTIFICATE/q' /certificates/bundle.pem > /dev/termination-log
          volumeMounts:
            - {name: certificates, mountPath: /certificates}
      containers:
        - name: client
          image: registry.example.com/client:1
          volumeMounts:
            - {name: certificates, mountPath: /certificates, readOnly: true}
      volumes:
        - name: certificates
          emptyDir: {medium: Memory}
