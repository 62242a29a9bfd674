# Table 3 of "Is Large-Scale Pretraining the Secret to Good Domain Generalization?"
# The paper does not give DINOv2's size. Its patches are 14 pixels wide, and 224 is a multiple.
title: Other backbones on the same splits
release: ./releases/domainbed-ipoop
configs: [pacs, office_home]
methods: [miro+mpa]
variants:
  openclip: {backbone: "open_clip:ViT-B-16/laion400m_e32"}
  clip: {backbone: "open_clip:ViT-B-16/openai"}
  dinov2: {backbone: facebook/dinov2-base}
