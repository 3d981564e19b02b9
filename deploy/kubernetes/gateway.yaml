# Needs a Secret named context-gateway that holds CONTEXT_GATEWAY_DB, a postgresql:// URL.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: context-gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: context-gateway
  template:
    metadata:
      labels: *labels
    spec:
      # Otherwise Kubernetes sets CONTEXT_GATEWAY_PORT to the Service's tcp:// address, which is no port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The preStop pause, `timeouts.drain`, and time to flush the log.
      terminationGracePeriodSeconds: 80
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gateway
          image: context-gateway
          args: [serve, --config, /etc/context-gateway/settings.yaml]
          env:
            # Named, so that a missing key stops the pod instead of giving each replica a SQLite file of its own.
            - name: CONTEXT_GATEWAY_DB
              valueFrom:
                secretKeyRef: {name: context-gateway, key: CONTEXT_GATEWAY_DB}
          envFrom:
            - secretRef: {name: context-gateway}
          ports:
            - {name: http, containerPort: 8400}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
          lifecycle:
            preStop:
              # Goes on accepting until the Service has stopped sending requests here.
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: settings, mountPath: /etc/context-gateway, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: context-gateway}
        - name: data
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: context-gateway
spec:
  selector:
    app.kubernetes.io/name: context-gateway
  ports:
    - {name: http, port: 8400, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: context-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: context-gateway
