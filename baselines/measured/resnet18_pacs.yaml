title: ResNet-18 fine-tuned on PACS, with sketch held out
release: pacs-siglip
methods: [erm, mpa, swad, miro, miro+mpa, miro+swad]
targets: [sketch]
settings:
  backbone: timm/resnet18.a1_in1k
  image_size: 112
  lr: 0.0002
  steps: 900
  batch_size: 12
  eval_every: 100
  precision: bf16  # slow on a CPU without bf16 instructions; there, add --set precision=fp32
  miro.weight: 0.01
