title: Frozen SigLIP B/16, leaving one domain out
release: ./releases/terra
methods: [zero-shot, erm, coral, mmd, irm, vrex, groupdro, mixup, mldg, dann, cdann, grl, idfm, rsc, sagm, lp-ft,
  mpa, swad, wise-ft, miro, miro+mpa, miro+swad, vl2v-sd, clipood, l2-sp, oracle]
seeds: [0, 1, 2]
settings: {frozen: true, steps: 500, eval_every: 50}
