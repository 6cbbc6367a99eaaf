# Build the project's Dockerfile and name the result here. The runner and the measured pods both use it.
image:
  repository: ""
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What to measure, as for `harness compare`. Native is always run.
vgpu: tensorfusion
scenarios: [ngpu, local]
models: [suite]
timeBudget: 1h
# Further flags, such as --dtype=fp32.
extraArgs: []
# Products' settings, as in harness.toml: {hami: {sm_percent: 50}}.
products: {}
# Workload, scenario and product files, by name: --set-file 'files.mine\.py=mine.py'.
files: {}

gate:
  # The name of an earlier run on the volume.
  baseline: ""
  # How much a time ratio may have grown since the baseline.
  maxGrowth: 5%
  # Such as [10%, cross-az=40%].
  maxLoss: []

# Naming several GPU nodes shards the models over them.
nodes: []
# With no names, more than 1 takes that many of the GPU nodes that match nodeSelector. 0 suspends the CronJob.
replicaCount: 1

# Of the measured pods. Tolerations also apply to the runner.
nodeSelector: {}
tolerations: []
resources: {}
podLabels: {}
podAnnotations: {}
# Further keys of harness.toml's [kubernetes] table, such as runtime_class.
kubernetes: {}

cronjob:
  schedule: "0 0 * * *"
  timeZone: Etc/UTC
  # Forbid or Replace. Allow is read as Forbid: two runs at once would spoil each other's figures.
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
  activeDeadlineSeconds: 21600
  # Of the runner, which needs no GPU.
  nodeSelector: {}
  resources:
    requests:
      cpu: 100m
      memory: 256Mi

persistence:
  existingClaim: ""
  storageClass: ""
  size: 10Gi

serviceAccount:
  create: true
  name: ""
  annotations: {}

nameOverride: ""
fullnameOverride: ""
