{{- $shards := include "harness.nodes" . | fromJsonArray | len }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "harness.fullname" . }}-test-runner
  labels: {{- include "harness.labels" . | nindent 4 }}
spec:
  schedule: {{ quote .Values.cronjob.schedule }}
  timeZone: {{ quote .Values.cronjob.timeZone }}
  suspend: {{ eq (int .Values.replicaCount) 0 }}
  # This does not cover a Job made by hand. The runner's lock does.
  concurrencyPolicy: {{ .Values.cronjob.concurrencyPolicy | replace "Allow" "Forbid" }}
  successfulJobsHistoryLimit: {{ int .Values.cronjob.successfulJobsHistoryLimit }}
  failedJobsHistoryLimit: {{ int .Values.cronjob.failedJobsHistoryLimit }}
  jobTemplate:
    metadata:
      labels: {{- include "harness.selector" . | nindent 8 }}
    spec:
      completionMode: Indexed
      completions: {{ $shards }}
      parallelism: {{ $shards }}
      activeDeadlineSeconds: {{ int .Values.cronjob.activeDeadlineSeconds }}
      # A runner that is killed or evicted is replaced, and resumes. A verdict is final.
      backoffLimit: {{ mul 2 $shards }}
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {containerName: runner, operator: In, values: [1, 2, 3]}
      template:
        metadata:
          labels: {{- include "harness.selector" . | nindent 12 }}
        spec:
          restartPolicy: Never
          serviceAccountName: {{ include "harness.account" . | quote }}
          automountServiceAccountToken: true
          imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
          nodeSelector: {{ toJson .Values.cronjob.nodeSelector }}
          tolerations: {{ toJson .Values.tolerations }}
          # Runners only direct the measured pods. On one node they can share an ordinary volume, and its locks.
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {{- include "harness.selector" . | nindent 22 }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: runner
              image: {{ include "harness.image" . | quote }}
              imagePullPolicy: {{ .Values.image.pullPolicy }}
              command: [python, -u, /runner/nightly.py]
              workingDir: /scratch
              env:
                - {name: HOME, value: /scratch}
                - {name: TMPDIR, value: /scratch}
                - name: JOB_NAME
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
                - name: JOB_UID
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}
              resources: {{ toJson .Values.cronjob.resources }}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: runner, mountPath: /runner}
                - {name: runs, mountPath: /results}
                - {name: scratch, mountPath: /scratch}
          volumes:
            - name: runner
              configMap:
                name: {{ include "harness.fullname" . }}-runner
            - name: runs
              persistentVolumeClaim:
                claimName: {{ include "harness.claim" . | quote }}
            - name: scratch
              emptyDir: {}
