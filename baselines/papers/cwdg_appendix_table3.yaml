# Appendix Table 3 of "Reappraising Domain Generalization in Neural Networks"
# track_test adds the tables of the lowest and highest test accuracy; "All" is that of the selected checkpoint.
title: The lowest, highest and selected test accuracy
release: ./releases/cwdg
configs: [pacs]
methods: [erm]
seeds: [0, 1, 2]
settings:
  protocol: leave-one-domain-out
  backbone: timm/inception_resnet_v2.tf_in1k
  validation_fraction: 0.05
  track_test: true
