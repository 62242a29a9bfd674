# The study of benchmarks/adversaries.md. Judge it on the validation accuracies in each run's history.
title: The adversarial methods under SGD and Adam
release: ./releases/pacs-cwdg
methods: [erm, grl, dann, cdann, urm, sagnet]
seeds: [0, 1, 2]
settings:
  protocol: cwdg
  backbone: timm/resnet18.tv_in1k
  image_size: 64
  steps: 1500
  eval_every: 150
  precision: bf16
  keep_weights: false
variants:
  sgd: {optimizer: sgd}
  adam: {optimizer: adam}
  sgd-reversal: {methods: [grl], optimizer: sgd, grl.adversary: reversal}
  sgd-fast-urm: {methods: [urm], optimizer: sgd, urm.lr: 0.01}
