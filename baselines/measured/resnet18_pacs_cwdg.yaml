title: ResNet-18 fine-tuned on PACS, CWDG assignment paper-1
release: ./releases/pacs-cwdg
methods: [erm, grl, idfm]
settings:
  backbone: timm/resnet18.a1_in1k
  image_size: 112
  steps: 200
  batch_size: 8
  eval_every: 50
  precision: bf16  # slow on a CPU without bf16 instructions; there, add --set precision=fp32
  grl.weight: 0.1  # at its default of 1, grl diverges in this short run
