title: Frozen SigLIP B/16, CWDG
release: ./releases/terra-cwdg
methods: [zero-shot, erm, irm, vrex, groupdro, mixup, mldg, idfm, rsc, sagm, mpa, swad, wise-ft, oracle]
seeds: [0, 1, 2]
settings: {frozen: true, steps: 500}
