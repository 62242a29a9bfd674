# Table 5 of "Is Large-Scale Pretraining the Secret to Good Domain Generalization?"
title: ResNet-50 from scratch beside the pretrained backbone
release: ./releases/domainbed-ipoop
configs: [pacs, vlcs, office_home, terra_incognita, domain_net]
methods: [mpa]
variants:
  scratch: {backbone: "torchvision:resnet50", init: random}
  pretrained: {}
