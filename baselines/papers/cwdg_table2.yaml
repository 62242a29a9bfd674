# Table 2 of "Reappraising Domain Generalization in Neural Networks"
# The paper chooses each run's checkpoint on the test domain. It gives no rate for Adam; this is DomainBed's.
title: Backbones, optimizers and augmentation on PACS
release: ./releases/cwdg
configs: [pacs]
methods: [erm]
seeds: [0, 1, 2, 3, 4]
selection: test
settings: {protocol: leave-one-domain-out}
variants:
  alexnet-adam: {backbone: "torchvision:alexnet", optimizer: adam, lr: 5.0e-5, weight_decay: 0}
  alexnet-sgd-plain: {backbone: "torchvision:alexnet", augment: false}
  alexnet-sgd: {backbone: "torchvision:alexnet"}
  vgg19_bn-adam: {backbone: timm/vgg19_bn.tv_in1k, optimizer: adam, lr: 5.0e-5, weight_decay: 0}
  vgg19_bn-sgd-plain: {backbone: timm/vgg19_bn.tv_in1k, augment: false}
  vgg19_bn-sgd: {backbone: timm/vgg19_bn.tv_in1k}
  resnet18-adam: {backbone: timm/resnet18.tv_in1k, optimizer: adam, lr: 5.0e-5, weight_decay: 0}
  resnet18-sgd-plain: {backbone: timm/resnet18.tv_in1k, augment: false}
  resnet18-sgd: {backbone: timm/resnet18.tv_in1k}
  resnet50-adam: {backbone: timm/resnet50.tv_in1k, optimizer: adam, lr: 5.0e-5, weight_decay: 0}
  resnet50-sgd-plain: {backbone: timm/resnet50.tv_in1k, augment: false}
  resnet50-sgd: {backbone: timm/resnet50.tv_in1k}
  densenet121-adam: {backbone: timm/densenet121.tv_in1k, optimizer: adam, lr: 5.0e-5, weight_decay: 0}
  densenet121-sgd-plain: {backbone: timm/densenet121.tv_in1k, augment: false}
  densenet121-sgd: {backbone: timm/densenet121.tv_in1k}
  inception_resnet-adam: {backbone: timm/inception_resnet_v2.tf_in1k, optimizer: adam, lr: 5.0e-5, weight_decay: 0}
  inception_resnet-sgd-plain: {backbone: timm/inception_resnet_v2.tf_in1k, augment: false}
  inception_resnet-sgd: {backbone: timm/inception_resnet_v2.tf_in1k}
