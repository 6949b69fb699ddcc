# From kubelet v1.34.3 with containerd://1.6.20.
- conditions:
  - {lastTransitionTime: '2026-12-31T20:51:34Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:51:34Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:51:34Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:51:34Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:51:35Z', status: 'True', type: PodScheduled}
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
  startTime: '2026-12-31T20:51:34Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:51:50Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:51:34Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:51:50Z', status: 'True', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:51:50Z', status: 'True', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:51:35Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: true
    restartCount: 0
    started: true
    state:
      running: {startedAt: '2026-12-31T20:51:48Z'}
  phase: Running
  startTime: '2026-12-31T20:51:34Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:51:50Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:51:34Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:51:56Z', reason: PodFailed, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:51:56Z', reason: PodFailed, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:51:35Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      terminated: {exitCode: 3, finishedAt: '2026-12-31T20:51:54Z', message: 'exit_code=3

          ended_at=1798750314

          noticed=no

          saved=no

          shut_down=no

          felt_signal=no

          done=no

          ', reason: Error, startedAt: '2026-12-31T20:51:48Z'}
  phase: Running
  startTime: '2026-12-31T20:51:34Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T20:52:01Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T20:51:34Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T20:51:56Z', reason: PodFailed, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T20:51:56Z', reason: PodFailed, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T20:51:35Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:4238a663f4e1b1411deef345fd421c08135d7b0f89ac0d49d05fb54a9aa3e613
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      terminated: {exitCode: 3, finishedAt: '2026-12-31T20:51:54Z', message: 'exit_code=3

          ended_at=1798750314

          noticed=no

          saved=no

          shut_down=no

          felt_signal=no

          done=no

          ', reason: Error, startedAt: '2026-12-31T20:51:48Z'}
  phase: Failed
  startTime: '2026-12-31T20:51:34Z'
