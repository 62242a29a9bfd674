# Table 2 of "Is Large-Scale Pretraining the Secret to Good Domain Generalization?"
title: DG methods on DomainBed IP/OOP
release: ./releases/domainbed-ipoop
configs: [pacs, vlcs, office_home, terra_incognita, domain_net]
methods: [zero-shot, coral, sagm, erm, lp-ft, swad, miro, vl2v-sd, attn-tune, mpa, clipood, miro+swad, miro+mpa, oracle]
