# An example for a cluster's Pod template, to go with the jobs folder /shared/jobs. It is not for kubectl.
spec:
  containers:
    - image: pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime # for the connection check: each job names its own
      env:
        - {name: NCCL_DEBUG, value: WARN}
      volumeMounts:
        - {name: shared, mountPath: /shared}
        - {name: shm, mountPath: /dev/shm}
  volumes:
    # ReadWriteMany, so that a job finds its checkpoints on any node.
    - name: shared
      persistentVolumeClaim: {claimName: shared}
    # Data loaders and NCCL need more than a container's own 64 MiB.
    - name: shm
      emptyDir: {medium: Memory}
