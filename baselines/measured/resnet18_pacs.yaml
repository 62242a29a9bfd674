title: ResNet-18 fine-tuned on PACS, with sketch held out
release: ./releases/pacs
methods: [erm, mpa, swad, miro, miro+mpa, miro+swad]
targets: [sketch]
settings:
  backbone: timm/resnet18.a1_in1k
  image_size: 112
  steps: 200
  batch_size: 12
  eval_every: 25
  precision: bf16  # slow on a CPU without bf16 instructions; there, add --set precision=fp32
