title: ERM and SWAD on PACS, under DomainBed's protocol
release: pacs-siglip
methods: [erm, swad]
seeds: [0, 1, 2]
settings:
  recipe: domainbed
  backbone: timm/resnet50.tv_in1k # torchvision's original weights, which both papers start from
  keep_weights: false
