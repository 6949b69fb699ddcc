# An example for a cluster's Pod template, to go with the jobs folder /shared/jobs. It is not for kubectl.
spec:
  containers:
    - image: busybox:1.37 # to measure and delete jobs' folders: each job names its own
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
