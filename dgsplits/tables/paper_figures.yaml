# Accuracy in percent, as published.
# ip, oop, all: Table 2 of Teterwak et al., "Is Large-Scale Pretraining the Secret to Good Domain Generalization?"
# (OpenCLIP ViT-B/16). Its Table 16 swaps the VLCS OOP figures of miro+swad and miro+mpa.
# cwdg: Table 4 of Sivaprasad et al., "Reappraising Domain Generalization in Neural Networks" (Inception-ResNet).
# Only its PACS assignment is known, and its ColoredMNIST is another dataset, so that column is left out.
ip:
  zero-shot: {domain_net: 74.9, office_home: 89.0, pacs: 98.5, terra_incognita: 36.8, vlcs: 95.9}
  coral: {domain_net: 63.3, office_home: 76.1, pacs: 84.3, terra_incognita: 42.9, vlcs: 86.5}
  sagm: {domain_net: 64.3, office_home: 79.5, pacs: 90.1, terra_incognita: 44.0, vlcs: 88.0}
  erm: {domain_net: 63.1, office_home: 78.1, pacs: 87.1, terra_incognita: 42.0, vlcs: 85.3}
  lp-ft: {domain_net: 64.4, office_home: 78.5, pacs: 90.3, terra_incognita: 40.9, vlcs: 86.0}
  swad: {domain_net: 72.3, office_home: 84.8, pacs: 94.6, terra_incognita: 52.7, vlcs: 88.5}
  miro: {domain_net: 72.4, office_home: 88.8, pacs: 97.6, terra_incognita: 58.9, vlcs: 91.0}
  vl2v-sd: {domain_net: 78.1, office_home: 91.4, pacs: 98.0, terra_incognita: 48.1, vlcs: 92.4}
  attn-tune: {domain_net: 69.2, office_home: 84.8, pacs: 96.4, terra_incognita: 53.0, vlcs: 88.7}
  mpa: {domain_net: 73.6, office_home: 85.1, pacs: 95.4, terra_incognita: 54.4, vlcs: 90.7}
  clipood: {domain_net: 78.9, office_home: 90.9, pacs: 97.7, terra_incognita: 63.5, vlcs: 92.5}
  miro+swad: {domain_net: 77.0, office_home: 90.5, pacs: 97.6, terra_incognita: 62.1, vlcs: 91.1}
  miro+mpa: {domain_net: 78.2, office_home: 90.7, pacs: 98.1, terra_incognita: 62.6, vlcs: 91.0}
  oracle: {domain_net: 81.6, office_home: 88.5, pacs: 97.8, terra_incognita: 93.4, vlcs: 93.8}
oop:
  zero-shot: {domain_net: 26.8, office_home: 48.1, pacs: 81.4, terra_incognita: 4.5, vlcs: 80.1}
  coral: {domain_net: 22.3, office_home: 42.6, pacs: 74.1, terra_incognita: 16.0, vlcs: 74.0}
  sagm: {domain_net: 23.0, office_home: 44.5, pacs: 74.2, terra_incognita: 19.3, vlcs: 73.3}
  erm: {domain_net: 22.3, office_home: 42.9, pacs: 76.9, terra_incognita: 16.5, vlcs: 76.4}
  lp-ft: {domain_net: 22.7, office_home: 43.4, pacs: 78.6, terra_incognita: 23.1, vlcs: 70.7}
  swad: {domain_net: 28.6, office_home: 49.9, pacs: 79.1, terra_incognita: 21.0, vlcs: 77.0}
  miro: {domain_net: 28.4, office_home: 56.6, pacs: 84.7, terra_incognita: 18.5, vlcs: 73.7}
  vl2v-sd: {domain_net: 31.8, office_home: 56.6, pacs: 85.0, terra_incognita: 15.9, vlcs: 79.1}
  attn-tune: {domain_net: 26.8, office_home: 51.4, pacs: 84.2, terra_incognita: 20.3, vlcs: 76.1}
  mpa: {domain_net: 29.6, office_home: 51.0, pacs: 82.7, terra_incognita: 22.2, vlcs: 79.5}
  clipood: {domain_net: 33.9, office_home: 63.9, pacs: 87.2, terra_incognita: 19.9, vlcs: 80.7}
  miro+swad: {domain_net: 32.0, office_home: 59.0, pacs: 85.4, terra_incognita: 21.1, vlcs: 78.9}
  miro+mpa: {domain_net: 33.1, office_home: 60.0, pacs: 87.8, terra_incognita: 24.9, vlcs: 80.3}
  oracle: {domain_net: 48.8, office_home: 61.9, pacs: 92.9, terra_incognita: 83.2, vlcs: 92.4}
all:
  zero-shot: {domain_net: 59.6, office_home: 85.4, pacs: 97.0, terra_incognita: 33.2, vlcs: 82.4}
  coral: {domain_net: 50.6, office_home: 73.2, pacs: 83.2, terra_incognita: 39.6, vlcs: 78.5}
  sagm: {domain_net: 51.5, office_home: 76.4, pacs: 87.5, terra_incognita: 41.0, vlcs: 80.4}
  erm: {domain_net: 50.5, office_home: 75.0, pacs: 85.2, terra_incognita: 39.0, vlcs: 77.9}
  lp-ft: {domain_net: 51.3, office_home: 75.5, pacs: 88.4, terra_incognita: 38.5, vlcs: 78.0}
  swad: {domain_net: 57.9, office_home: 81.8, pacs: 92.4, terra_incognita: 49.0, vlcs: 80.1}
  miro: {domain_net: 57.5, office_home: 85.8, pacs: 96.4, terra_incognita: 54.3, vlcs: 81.1}
  vl2v-sd: {domain_net: 62.0, office_home: 88.3, pacs: 96.9, terra_incognita: 44.4, vlcs: 82.7}
  attn-tune: {domain_net: 55.4, office_home: 81.9, pacs: 95.4, terra_incognita: 49.1, vlcs: 81.8}
  mpa: {domain_net: 58.9, office_home: 82.0, pacs: 94.3, terra_incognita: 50.7, vlcs: 82.3}
  clipood: {domain_net: 63.6, office_home: 88.3, pacs: 96.8, terra_incognita: 58.5, vlcs: 83.4}
  miro+swad: {domain_net: 61.4, office_home: 87.6, pacs: 96.6, terra_incognita: 57.4, vlcs: 82.0}
  miro+mpa: {domain_net: 62.4, office_home: 87.9, pacs: 97.2, terra_incognita: 58.2, vlcs: 82.8}
  oracle: {domain_net: 70.4, office_home: 86.2, pacs: 97.2, terra_incognita: 92.4, vlcs: 87.9}
cwdg:
  irm: {pacs: 64.8, vlcs: 63.1, office_home: 55.77, domain_net: 28.8, rotated_mnist: 71.2}
  rsc: {pacs: 79.3, vlcs: 64.5, office_home: 65.2, domain_net: 25.3, rotated_mnist: 98.7}
  mmd: {pacs: 73.8, vlcs: 60.2, office_home: 65.46, domain_net: 25.8, rotated_mnist: 98.5}
  dann: {pacs: 74.4, vlcs: 64.2, office_home: 62.95, domain_net: 24.6, rotated_mnist: 98.8}
  mldg: {pacs: 73, vlcs: 62.97, office_home: 65.87, domain_net: 25.73, rotated_mnist: 98.5}
  coral: {pacs: 77.06, vlcs: 60.2, office_home: 65.46, domain_net: 25.8, rotated_mnist: 98.5}
  cdann: {pacs: 77.7, vlcs: 63.77, office_home: 64.58, domain_net: 24.04, rotated_mnist: 98.9}
  erm: {pacs: 79.6, vlcs: 60.86, office_home: 66.1, domain_net: 25.8, rotated_mnist: 99.8}
  mixup: {pacs: 77.6, vlcs: 64.2, office_home: 66.02, domain_net: 25.1, rotated_mnist: 98.3}
  groupdro: {pacs: 79.38, vlcs: 64.77, office_home: 66.1, domain_net: 25.15, rotated_mnist: 98.5}
  grl: {pacs: 86.2, vlcs: 65.2, office_home: 66.9, domain_net: 26.1, rotated_mnist: 99.3}
  idfm: {pacs: 88.84, vlcs: 67.87, office_home: 66.9, domain_net: 26.9, rotated_mnist: 99.7}
