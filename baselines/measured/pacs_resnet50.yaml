title: ERM and SWAD on PACS, under DomainBed's protocol
release: pacs-siglip
methods: [erm, swad]
settings:
  recipe: domainbed
  backbone: timm/resnet50.tv_in1k # torchvision's original weights, which both papers start from
  eval_every: 100 # SWAD's interval, so that the two methods share their training
  keep_weights: false
