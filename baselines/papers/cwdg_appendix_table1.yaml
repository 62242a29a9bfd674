# Appendix Table 1 of "Reappraising Domain Generalization in Neural Networks", which chooses checkpoints on the test domain.
title: Every method on Inception-ResNet, leaving one domain out
release: ./releases/cwdg
configs: [pacs, vlcs, office_home, colored_mnist, rotated_mnist]
methods: [irm, grl, mmd, dann, cdann, groupdro, rsc, mldg, mixup, coral, erm]
seeds: [0, 1, 2]
selection: test
settings: {protocol: leave-one-domain-out, backbone: timm/inception_resnet_v2.tf_in1k}
