# Runs a script on every node. The pods wait until you have made the token that readers must send:
#
#     kubectl apply -f kubernetes.yaml
#     kubectl -n sonde create secret generic sonde --from-literal=token="$(openssl rand -hex 32)"
#
# Whoever can change the ConfigMap, or start or enter a pod in this namespace, is root on the nodes.
apiVersion: v1
kind: Namespace
metadata:
  name: sonde
  labels:
    pod-security.kubernetes.io/enforce: privileged # The other levels forbid hostPID and the capabilities.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sonde
  namespace: sonde
data:
  script.bt: |
    config = { stack_mode = names }

    tracepoint:syscalls:sys_enter_fsync {
      @syncs[pod_namespace, pod_name] = count();
    }

    profile:hz:19 /tid(init) != 0/ {
      @cpu[pod_namespace, pod_name, container_name, comm, kstack, ustack] = count();
    }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sonde
  namespace: sonde
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sonde
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sonde
    spec:
      hostPID: true # To see the node's processes, and its files through them.
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{ key: kubernetes.io/arch, operator: In, values: [amd64, arm64] }]
      tolerations:
        - operator: Exists
          effect: NoSchedule
      containers:
        - name: sonde
          image: localhost/sonde:0.2.0
          args:
            - /etc/sonde/script.bt
            - --listen=0.0.0.0:9435 # The pod's own addresses, not the node's.
            - --token-file=/etc/sonde/token
          env:
            - name: NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: OTEL_RESOURCE_ATTRIBUTES # For --otlp, which would take the pod's name for the host's.
              value: host.name=$(NODE),k8s.node.name=$(NODE)
          ports:
            - name: http
              containerPort: 9435
          readinessProbe:
            httpGet: &health
              path: /healthz
              port: http
            timeoutSeconds: 5
          startupProbe:
            httpGet: *health
            timeoutSeconds: 5
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: *health
            timeoutSeconds: 10
            periodSeconds: 30
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits: # None on the CPU: a throttled sonde loses events.
              memory: 1Gi
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # BPF, perf events, uprobes and tracefs
                - SYS_PTRACE # other processes' mappings and roots
                - DAC_READ_SEARCH # other users' files
                - SYSLOG # the kernel's names
                - SYS_RESOURCE # to lock memory for perf's buffers, and before Linux 5.11 for maps
            seccompProfile:
              type: RuntimeDefault
            appArmorProfile:
              type: Unconfined # The default profile lets it read no process of the node's own.
            seLinuxOptions:
              type: spc_t # Likewise.
          volumeMounts:
            - name: config
              mountPath: /etc/sonde
              readOnly: true
      volumes:
        - name: config
          projected:
            defaultMode: 0400
            sources:
              - configMap:
                  name: sonde
              - secret:
                  name: sonde
                  items: [{ key: token, path: token }]
