# From kubelet v1.34.3 with containerd://1.6.20.
- conditions:
  - {lastTransitionTime: '2026-12-31T21:44:22Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T21:44:22Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T21:44:22Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T21:44:22Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T21:44:22Z', status: 'True', type: PodScheduled}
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
  startTime: '2026-12-31T21:44:22Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T21:44:31Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T21:44:22Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T21:44:31Z', status: 'True', type: Ready}
  - {lastTransitionTime: '2026-12-31T21:44:31Z', status: 'True', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T21:44:22Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:f247c7942cb52cd0bd5eb496191a099171265059cd7884928744fa6f0c909006
    lastState: {}
    name: job
    ready: true
    restartCount: 0
    started: true
    state:
      running: {startedAt: '2026-12-31T21:44:30Z'}
  phase: Running
  startTime: '2026-12-31T21:44:22Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T21:44:31Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T21:44:22Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T21:45:23Z', status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T21:44:31Z', status: 'True', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T21:44:22Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:f247c7942cb52cd0bd5eb496191a099171265059cd7884928744fa6f0c909006
    lastState: {}
    name: job
    ready: true
    restartCount: 0
    started: true
    state:
      running: {startedAt: '2026-12-31T21:44:30Z'}
  phase: Running
  startTime: '2026-12-31T21:44:22Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T21:47:14Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T21:44:22Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T21:45:23Z', reason: PodFailed, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T21:47:14Z', reason: PodFailed, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T21:44:22Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:f247c7942cb52cd0bd5eb496191a099171265059cd7884928744fa6f0c909006
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      terminated: {exitCode: 255, finishedAt: '2026-12-31T21:46:53Z', message: 'exit_code=0

          ended_at=1798753481

          noticed=no

          saved=yes

          shut_down=yes

          felt_signal=yes

          done=no

          ', reason: Unknown, startedAt: '2026-12-31T21:44:30Z'}
  phase: Running
  startTime: '2026-12-31T21:44:22Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T21:47:14Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T21:44:22Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T21:45:23Z', reason: PodFailed, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T21:47:14Z', reason: PodFailed, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T21:44:22Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/busybox:1
    imageID: sha256:f247c7942cb52cd0bd5eb496191a099171265059cd7884928744fa6f0c909006
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      terminated: {exitCode: 255, finishedAt: '2026-12-31T21:46:53Z', message: 'exit_code=0

          ended_at=1798753481

          noticed=no

          saved=yes

          shut_down=yes

          felt_signal=yes

          done=no

          ', reason: Unknown, startedAt: '2026-12-31T21:44:30Z'}
  phase: Failed
  startTime: '2026-12-31T21:44:22Z'
