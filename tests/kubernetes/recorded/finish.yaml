# From kubelet v1.34.3 with containerd://1.6.20.
- conditions:
  - {lastTransitionTime: '2026-12-31T20:33:29Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:33:29Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:33:29Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:33:29Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:33:24Z', status: 'True', type: PodScheduled}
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
  startTime: '2026-12-31T20:33:29Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:35:56Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:33:29Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:35:56Z', status: 'True', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:35:56Z', status: 'True', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:33:24Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: true
    restartCount: 0
    started: true
    state:
      running: {startedAt: '2026-12-31T20:35:51Z'}
  phase: Running
  startTime: '2026-12-31T20:33:29Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:35:56Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:33:29Z', reason: PodCompleted, status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:36:25Z', reason: PodCompleted, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:36:25Z', reason: PodCompleted, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:33:24Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      terminated: {exitCode: 0, finishedAt: '2026-12-31T20:36:10Z', message: 'exit_code=0

          ended_at=1798749369

          noticed=no

          saved=no

          shut_down=no

          felt_signal=no

          done=no

          ', reason: Completed, startedAt: '2026-12-31T20:35:51Z'}
  phase: Running
  startTime: '2026-12-31T20:33:29Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:36:38Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:33:29Z', reason: PodCompleted, status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:36:25Z', reason: PodCompleted, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:36:25Z', reason: PodCompleted, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:33:24Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      terminated: {exitCode: 0, finishedAt: '2026-12-31T20:36:10Z', message: 'exit_code=0

          ended_at=1798749369

          noticed=no

          saved=no

          shut_down=no

          felt_signal=no

          done=no

          ', reason: Completed, startedAt: '2026-12-31T20:35:51Z'}
  phase: Succeeded
  startTime: '2026-12-31T20:33:29Z'
