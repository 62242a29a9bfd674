# Table 4 of "Reappraising Domain Generalization in Neural Networks"
title: The CWDG benchmark
release: ./releases/cwdg
configs: [pacs, vlcs, office_home, domain_net, colored_mnist, rotated_mnist]
methods: [irm, grl, mmd, dann, cdann, groupdro, rsc, mldg, mixup, coral, erm, idfm]
seeds: [0, 1, 2]
settings: {protocol: cwdg, backbone: timm/inception_resnet_v2.tf_in1k}
