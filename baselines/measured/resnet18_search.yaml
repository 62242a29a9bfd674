title: Choosing the rate and then the weight of miro for ResNet-18 on source validation, with sketch held out
release: pacs-siglip
methods: [erm, miro]
targets: [sketch]
settings:
  backbone: timm/resnet18.a1_in1k
  image_size: 112
  steps: 150
  batch_size: 12
  eval_every: 75
  precision: bf16
  keep_weights: false
variants:
  rate 0.00005: {methods: [erm], lr: 0.00005}
  rate 0.0002: {methods: [erm], lr: 0.0002}
  rate 0.0005: {methods: [erm], lr: 0.0005}
  rate 0.001: {methods: [erm], lr: 0.001}
  weight 1: {methods: [miro], lr: 0.0002, miro.weight: 1}
  weight 0.1: {methods: [miro], lr: 0.0002, miro.weight: 0.1}
  weight 0.01: {methods: [miro], lr: 0.0002, miro.weight: 0.01}
