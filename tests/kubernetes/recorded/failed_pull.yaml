# From kubelet v1.34.3 with containerd://1.6.20.
- conditions:
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/absent:1
    imageID: ''
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      waiting: {reason: ContainerCreating}
  phase: Pending
  startTime: '2026-12-31T21:04:55Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T21:05:03Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/absent:1
    imageID: ''
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      waiting: {message: 'failed to pull and unpack image "localhost/absent:1": failed to resolve reference "localhost/absent:1": failed to do request: Head "http://localhost/v2/absent/manifests/1":
          dial tcp 127.0.0.1:80: connect: connection refused', reason: ErrImagePull}
  phase: Pending
  startTime: '2026-12-31T21:04:55Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T21:05:03Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/absent:1
    imageID: ''
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      waiting: {message: 'Back-off pulling image "localhost/absent:1": ErrImagePull: failed to pull and unpack image "localhost/absent:1": failed to resolve reference
          "localhost/absent:1": failed to do request: Head "http://localhost/v2/absent/manifests/1": dial tcp 127.0.0.1:80: connect: connection refused', reason: ImagePullBackOff}
  phase: Pending
  startTime: '2026-12-31T21:04:55Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T21:05:03Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/absent:1
    imageID: ''
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      waiting: {message: 'failed to pull and unpack image "localhost/absent:1": failed to resolve reference "localhost/absent:1": failed to do request: Head "http://localhost/v2/absent/manifests/1":
          dial tcp 127.0.0.1:80: connect: connection refused', reason: ErrImagePull}
  phase: Pending
  startTime: '2026-12-31T21:04:55Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T21:05:03Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/absent:1
    imageID: ''
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      waiting: {message: 'Back-off pulling image "localhost/absent:1": ErrImagePull: failed to pull and unpack image "localhost/absent:1": failed to resolve reference
          "localhost/absent:1": failed to do request: Head "http://localhost/v2/absent/manifests/1": dial tcp 127.0.0.1:80: connect: connection refused', reason: ImagePullBackOff}
  phase: Pending
  startTime: '2026-12-31T21:04:55Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T21:05:03Z', status: 'True', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/absent:1
    imageID: ''
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      waiting: {reason: ContainerCreating}
  phase: Pending
  startTime: '2026-12-31T21:04:55Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T21:05:23Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/absent:1
    imageID: ''
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      waiting: {reason: ContainerCreating}
  phase: Pending
  startTime: '2026-12-31T21:04:55Z'
- conditions:
  - {lastTransitionTime: '2026-12-31T21:05:23Z', status: 'False', type: PodReadyToStartContainers}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: Initialized}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', message: 'containers with unready status: [job]', reason: ContainersNotReady, status: 'False', type: ContainersReady}
  - {lastTransitionTime: '2026-12-31T21:04:55Z', status: 'True', type: PodScheduled}
  containerStatuses:
  - image: localhost/absent:1
    imageID: ''
    lastState: {}
    name: job
    ready: false
    restartCount: 0
    started: false
    state:
      terminated: {exitCode: 137, finishedAt: null, message: The container could not be located when the pod was terminated, reason: ContainerStatusUnknown, startedAt: null}
  phase: Failed
  startTime: '2026-12-31T21:04:55Z'
