# Table 3 of "Reappraising Domain Generalization in Neural Networks"
# The paper sets ERM and GRL on Inception-ResNet against the other methods in DomainBed's own setting, and chooses
# checkpoints on the test domain. This file keeps that mix; appendix Table 1 is the like-for-like comparison.
title: ERM against DG methods, leaving one domain out
release: ./releases/cwdg
configs: [pacs, vlcs, office_home, domain_net, colored_mnist, rotated_mnist]
methods: [irm, grl, mmd, dann, cdann, groupdro, rsc, mldg, mixup, coral, erm]
seeds: [0, 1, 2]
selection: test
settings: {protocol: leave-one-domain-out}
variants:
  inception-resnet: {methods: [erm, grl], backbone: timm/inception_resnet_v2.tf_in1k}
  domainbed: {methods: [irm, mmd, dann, cdann, groupdro, rsc, mldg, mixup, coral], recipe: domainbed}
