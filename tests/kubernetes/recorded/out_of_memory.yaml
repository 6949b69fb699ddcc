# From kubelet v1.34.3 with containerd://1.6.20.
- conditions:
  - {lastTransitionTime: '2026-12-31T20:52:09Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:52:09Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:52:09Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:52:09Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:52:09Z', status: 'True', type: PodScheduled}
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
  startTime: '2026-12-31T20:52:09Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:52:27Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:52:09Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:52:27Z', status: 'True', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:52:27Z', status: 'True', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:52:09Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: true
    restartCount: 0
    started: true
    state:
      running: {startedAt: '2026-12-31T20:52:26Z'}
  phase: Running
  startTime: '2026-12-31T20:52:09Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:52:27Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:52:09Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:52:39Z', reason: PodFailed, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:52:39Z', reason: PodFailed, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:52:09Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      terminated: {exitCode: 137, finishedAt: '2026-12-31T20:52:35Z', reason: OOMKilled, startedAt: '2026-12-31T20:52:26Z'}
  phase: Running
  startTime: '2026-12-31T20:52:09Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:52:44Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:52:09Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:52:39Z', reason: PodFailed, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:52:39Z', reason: PodFailed, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:52:09Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      terminated: {exitCode: 137, finishedAt: '2026-12-31T20:52:35Z', reason: OOMKilled, startedAt: '2026-12-31T20:52:26Z'}
  phase: Failed
  startTime: '2026-12-31T20:52:09Z'
