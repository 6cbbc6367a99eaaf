apiVersion: v2
name: vgpu-harness
description: Measures every night what a virtual or remote GPU costs your models, and gates on the result
type: application
version: 0.2.0
# For the Job's failure policy, its labels and the CronJob's time zone.
kubeVersion: ">=1.27.0-0"
