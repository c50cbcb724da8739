# Rendered from the chart by deploy/render.sh. Change it with a kustomization, not here.
apiVersion: v1
kind: Namespace
metadata:
  name: pod-reaper
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "pod-reaper"
  namespace: "pod-reaper"
  labels:
    app.kubernetes.io/name: pod-reaper
    app.kubernetes.io/instance: "pod-reaper"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: pod-reaper
      app.kubernetes.io/instance: "pod-reaper"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/instance: pod-reaper
    app.kubernetes.io/name: pod-reaper
    app.kubernetes.io/version: 0.1.0
  name: pod-reaper
  namespace: pod-reaper
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "pod-reaper"
  namespace: "pod-reaper"
  labels:
    app.kubernetes.io/name: pod-reaper
    app.kubernetes.io/instance: "pod-reaper"
    app.kubernetes.io/version: "0.1.0"
data:
  pod-reaper.yaml: |
    leaderElectResourceName: pod-reaper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "pod-reaper"
  labels:
    app.kubernetes.io/name: pod-reaper
    app.kubernetes.io/instance: "pod-reaper"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, patch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "pod-reaper"
  labels:
    app.kubernetes.io/name: pod-reaper
    app.kubernetes.io/instance: "pod-reaper"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "pod-reaper"
subjects:
  - kind: ServiceAccount
    name: "pod-reaper"
    namespace: "pod-reaper"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "pod-reaper-lease"
  namespace: "pod-reaper"
  labels:
    app.kubernetes.io/name: pod-reaper
    app.kubernetes.io/instance: "pod-reaper"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["pod-reaper"]
    verbs: [get, list, watch, create, update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "pod-reaper-lease"
  namespace: "pod-reaper"
  labels:
    app.kubernetes.io/name: pod-reaper
    app.kubernetes.io/instance: "pod-reaper"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "pod-reaper-lease"
subjects:
  - kind: ServiceAccount
    name: "pod-reaper"
    namespace: "pod-reaper"
---
apiVersion: v1
kind: Service
metadata:
  name: "pod-reaper"
  namespace: "pod-reaper"
  labels:
    app.kubernetes.io/name: pod-reaper
    app.kubernetes.io/instance: "pod-reaper"
    app.kubernetes.io/version: "0.1.0"
spec:
  # A replica that cannot sync is the one whose metrics matter.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: pod-reaper
    app.kubernetes.io/instance: "pod-reaper"
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "pod-reaper"
  namespace: "pod-reaper"
  labels:
    app.kubernetes.io/name: pod-reaper
    app.kubernetes.io/instance: "pod-reaper"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: pod-reaper
      app.kubernetes.io/instance: "pod-reaper"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: pod-reaper
        app.kubernetes.io/name: pod-reaper
        app.kubernetes.io/version: 0.1.0
      annotations:
        checksum/config: ab31047ea5f695ce4bbe02c059cc50720ca1d9ed316db98d6226206ba47b284f
    spec:
      serviceAccountName: "pod-reaper"
      automountServiceAccountToken: true
      enableServiceLinks: false
      restartPolicy: Always
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: pod-reaper
          image: "pod-reaper:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
          env:
            - name: POD_REAPER_CONFIG
              value: /etc/pod-reaper/pod-reaper.yaml
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 48Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: settings
              mountPath: /etc/pod-reaper
              readOnly: true
      volumes:
        - name: settings
          configMap:
            name: "pod-reaper"
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: pod-reaper
              app.kubernetes.io/instance: "pod-reaper"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: pod-reaper
              app.kubernetes.io/instance: "pod-reaper"
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: "pod-reaper"
  labels:
    app.kubernetes.io/name: pod-reaper
    app.kubernetes.io/instance: "pod-reaper"
    app.kubernetes.io/version: "0.1.0"
spec:
  matchingPrecedence: 200
  priorityLevelConfiguration:
    name: leader-election
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: "pod-reaper"
            namespace: "pod-reaper"
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["pod-reaper"]
          verbs: [get, list, watch, create, update]
