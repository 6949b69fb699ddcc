# From kubelet v1.34.3 with containerd://1.6.20.
- conditions:
  - {lastTransitionTime: '2026-12-31T20:55:25Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:55:25Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:55:25Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:55:25Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:55:25Z', status: 'True', type: PodScheduled}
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
  startTime: '2026-12-31T20:55:25Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:55:37Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:55:25Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:55:37Z', status: 'True', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:55:37Z', status: 'True', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:55:25Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: true
    restartCount: 0
    started: true
    state:
      running: {startedAt: '2026-12-31T20:55:36Z'}
  phase: Running
  startTime: '2026-12-31T20:55:25Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:55:37Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:55:25Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:56:36Z', status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:55:37Z', status: 'True', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:55:25Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: true
    restartCount: 0
    started: true
    state:
      running: {startedAt: '2026-12-31T20:55:36Z'}
  phase: Running
  startTime: '2026-12-31T20:55:25Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:58:55Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:55:25Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:56:36Z', reason: PodFailed, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:58:55Z', reason: PodFailed, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:55:25Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      terminated: {exitCode: 255, finishedAt: '2026-12-31T20:58:17Z', message: 'exit_code=0

          ended_at=1798750545

          noticed=no

          saved=yes

          shut_down=yes

          felt_signal=yes

          done=no

          ', reason: Unknown, startedAt: '2026-12-31T20:55:36Z'}
  phase: Running
  startTime: '2026-12-31T20:55:25Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:58:55Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:55:25Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:56:36Z', reason: PodFailed, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:58:55Z', reason: PodFailed, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:55:25Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      terminated: {exitCode: 255, finishedAt: '2026-12-31T20:58:17Z', message: 'exit_code=0

          ended_at=1798750545

          noticed=no

          saved=yes

          shut_down=yes

          felt_signal=yes

          done=no

          ', reason: Unknown, startedAt: '2026-12-31T20:55:36Z'}
  phase: Failed
  startTime: '2026-12-31T20:55:25Z'
