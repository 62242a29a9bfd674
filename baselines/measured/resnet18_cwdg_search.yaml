title: Choosing the rate and grl's weight for ResNet-18 on the validation rows of CWDG paper-1
release: ./releases/pacs-cwdg
methods: [erm, grl]
settings:
  backbone: timm/resnet18.a1_in1k
  image_size: 112
  steps: 150
  batch_size: 8
  eval_every: 75
  precision: bf16
  keep_weights: false
variants:
  rate 0.01: {methods: [erm], lr: 0.01}
  rate 0.003: {methods: [erm], lr: 0.003}
  Adam at 0.0002: {methods: [erm], optimizer: adam, lr: 0.0002, weight_decay: 0}
  weight 1: {methods: [grl], lr: 0.003, grl.weight: 1}
  weight 0.1: {methods: [grl], lr: 0.003, grl.weight: 0.1}
