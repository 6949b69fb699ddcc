# From kubelet v1.34.3 with containerd://1.6.20.
- conditions:
  - {lastTransitionTime: '2026-12-31T20:53:23Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:53:23Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:53:23Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:53:23Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:53:24Z', status: 'True', type: PodScheduled}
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
  startTime: '2026-12-31T20:53:23Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:53:56Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:53:23Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:53:56Z', status: 'True', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:53:56Z', status: 'True', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:53:24Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: true
    restartCount: 0
    started: true
    state:
      running: {startedAt: '2026-12-31T20:53:55Z'}
  phase: Running
  startTime: '2026-12-31T20:53:23Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:54:31Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:53:23Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:54:31Z', reason: PodFailed, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:54:31Z', reason: PodFailed, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:53:24Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: ''
    lastState:
      terminated: {exitCode: 137, finishedAt: null, message: The container could not be located when the pod was deleted.  The container used to be Running, reason: ContainerStatusUnknown,
        startedAt: null}
    name: job
    ready: false
    restartCount: 1
    started: false
    state:
      waiting: {reason: ContainerCreating}
  message: 'Usage of EmptyDir volume "scratch" exceeds the limit "1Mi". '
  phase: Failed
  reason: Evicted
  startTime: '2026-12-31T20:53:23Z'
