# From kubelet v1.34.3 with containerd://1.6.20.
- conditions:
  - {lastTransitionTime: '2026-12-31T20:51:00Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:51:00Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:51:00Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:51:00Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:51:01Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: ''
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      waiting: {reason: ContainerCreating}
  phase: Pending
  startTime: '2026-12-31T20:51:00Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:51:22Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:51:00Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:51:00Z', reason: PodFailed, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:51:00Z', reason: PodFailed, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:51:01Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      terminated: {exitCode: 128, finishedAt: '2026-12-31T20:51:21Z', message: 'failed to create containerd task: failed to create shim task: OCI runtime create failed:
          runc create failed: unable to start container process: exec: "/bin/sh": stat /bin/sh: no such file or directory: unknown', reason: StartError, startedAt: '1970-01-01T00:00:00Z'}
  phase: Pending
  startTime: '2026-12-31T20:51:00Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:51:27Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:51:00Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:51:00Z', reason: PodFailed, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:51:00Z', reason: PodFailed, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:51:01Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      terminated: {exitCode: 128, finishedAt: '2026-12-31T20:51:21Z', message: 'failed to create containerd task: failed to create shim task: OCI runtime create failed:
          runc create failed: unable to start container process: exec: "/bin/sh": stat /bin/sh: no such file or directory: unknown', reason: StartError, startedAt: '1970-01-01T00:00:00Z'}
  phase: Failed
  startTime: '2026-12-31T20:51:00Z'
