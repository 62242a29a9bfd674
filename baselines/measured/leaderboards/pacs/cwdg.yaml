release: runs/leaderboards/pacs/releases/cwdg
configs: [pacs]
methods: [zero-shot, erm, coral, mmd, irm, vrex, groupdro, mixup, mldg, dann, cdann, grl, idfm, rsc, sagm, sam, lp-ft, mpa,
  swad, miro, vl2v-sd, clipood, l2-sp, wise-ft, sd, ib-erm, ib-irm, iga, fish, fishr, eqrm, rdm, andmask, sandmask, causirl-coral,
  causirl-mmd, selfreg, sagnet, cad, condcad, urm, trm, logit-adjust, dfr, tip-adapter, clip-adapter, erm++, miro+mpa,
  miro+swad]
seeds: [0, 1, 2]
settings: {frozen: true, steps: 300, eval_every: 30, keep_weights: false}
