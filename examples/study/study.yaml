name: study
time_limit: 30m
steps:
  prepare:
    gpus: 0
    command: python prepare.py
  train:
    after: prepare
    funded: false
    sweep: {LR: [0.1, 0.01, 3]}
    max_running: 2
    command: python train.py {LR}
  evaluate:
    after_any: train
    command: python evaluate.py
