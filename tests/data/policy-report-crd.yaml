# The fields that the Kubernetes Policy working group documents for wgpolicyk8s.io/v1alpha2.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policyreports.wgpolicyk8s.io
spec:
  group: wgpolicyk8s.io
  scope: Namespaced
  names: {kind: PolicyReport, plural: policyreports}
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            summary:
              type: object
              properties: {pass: &count {type: integer}, fail: *count, warn: *count, error: *count, skip: *count}
            results:
              type: array
              items:
                type: object
                required: [policy]
                properties:
                  source: &text {type: string}
                  policy: *text
                  rule: *text
                  category: *text
                  message: *text
                  scored: {type: boolean}
                  result: {type: string, enum: [pass, fail, warn, error, skip]}
                  severity: {type: string, enum: [critical, high, low, medium, info]}
                  properties: {type: object, additionalProperties: *text}
                  timestamp: {type: object, required: [seconds, nanos], properties: {seconds: *count, nanos: *count}}
                  resources:
                    type: array
                    items:
                      type: object
                      properties: {apiVersion: *text, kind: *text, namespace: *text, name: *text, uid: *text}
