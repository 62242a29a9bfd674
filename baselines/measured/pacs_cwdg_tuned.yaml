title: Inception-ResNet-v2 fine-tuned on PACS paper-1, for ten of the recipe's thirty epochs
release: ./releases/pacs-cwdg
methods: [erm, grl, idfm]
settings:
  backbone: timm/inception_resnet_v2.tf_in1k
  steps: 2100
  eval_every: 210
  track_test: true # it swings while the validation accuracy stays flat
  keep_weights: false
