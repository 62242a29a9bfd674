# Appendix Table 2 of "Reappraising Domain Generalization in Neural Networks"
title: ERM on five PACS assignments
release: ./releases/cwdg
configs: [pacs, pacs-paper-2, pacs-paper-3, pacs-paper-4, pacs-paper-5]
methods: [erm]
seeds: [0, 1, 2]
settings: {protocol: cwdg, backbone: timm/inception_resnet_v2.tf_in1k}
