title: Choosing the weights of frozen irm and ib-irm on source validation
release: pacs-siglip
methods: [irm, ib-irm]
settings: {frozen: true, steps: 300, eval_every: 30, keep_weights: false}
variants:
  weight 100: {methods: [irm], irm.weight: 100}
  weight 10: {methods: [irm], irm.weight: 10}
  weight 3: {methods: [irm], irm.weight: 3}
  weight 1: {methods: [irm], irm.weight: 1}
  IRM's weight 100: {methods: [ib-irm], ib-irm.irm_weight: 100}
  IRM's weight 10: {methods: [ib-irm], ib-irm.irm_weight: 10}
  IRM's weight 3: {methods: [ib-irm], ib-irm.irm_weight: 3}
  IRM's weight 1: {methods: [ib-irm], ib-irm.irm_weight: 1}
