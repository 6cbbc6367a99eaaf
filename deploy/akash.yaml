# Measures once on a rented GPU and prints the table to the lease's log. The lease costs money until you close it.
version: "2.0"

services:
  harness:
    # Build the Dockerfile, push it where the provider can pull it, and name it here.
    image: registry.example/vgpu-harness:1
    # Akash restarts a container that ends. So this one stays up afterwards, and after a crash it resumes its run.
    command:
      - sh
      - -c
      - |
        if [ -e run/run.json ]; then set -- "$@" --resume; fi
        harness doctor
        harness compare --run-dir run "$@"
        echo "The harness ended with exit code $?. Copy /results/run if you want it, then close the lease."
        exec sleep infinity
      - sh
    # The flags of `harness compare`.
    args:
      - --device=cuda
      - --scenarios=native,same-az,cross-az
      - --time-budget=15m
    # Providers refuse a deployment with no global port. Nothing listens on this one.
    expose:
      - port: 9
        to:
          - global: true
    params:
      storage:
        results:
          mount: /results

profiles:
  compute:
    harness:
      resources:
        cpu:
          units: 8
        memory:
          size: 32Gi
        gpu:
          units: 1
          attributes:
            vendor:
              # Any model. To choose, list them: `- model: h100`.
              nvidia:
        storage:
          - size: 30Gi
          # It outlives a restart of the container. A persistent volume would belong to root, and the image is not root.
          - name: results
            size: 1Gi
            attributes:
              class: ram
              persistent: false
  placement:
    anywhere:
      pricing:
        harness:
          # The most that you will pay for a block of about 6 s: 5,000 uact is about 3 US dollars an hour.
          denom: uact
          amount: 5000

deployment:
  harness:
    anywhere:
      profile: harness
      count: 1
