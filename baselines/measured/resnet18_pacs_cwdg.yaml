title: ResNet-18 fine-tuned on PACS, CWDG assignment paper-1
release: ./releases/pacs-cwdg
methods: [erm, grl, idfm]
settings:
  backbone: timm/resnet18.a1_in1k
  image_size: 112
  optimizer: adam
  lr: 0.0002
  weight_decay: 0
  lr_schedule: cosine
  steps: 800
  batch_size: 8
  eval_every: 100
  precision: bf16  # slow on a CPU without bf16 instructions; there, add --set precision=fp32
  grl.weight: 0.1
