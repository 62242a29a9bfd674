title: ResNet-18 fine-tuned on PACS, CWDG assignment paper-1
release: ./releases/pacs-cwdg
methods: [erm, grl, idfm]
settings:
  backbone: timm/resnet18.a1_in1k
  image_size: 112
  steps: 300
  eval_every: 20
  precision: bf16
