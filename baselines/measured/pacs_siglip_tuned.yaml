title: SigLIP B/16 fine-tuned on PACS, for 600 of the recipe's 5,000 steps
release: pacs-siglip
methods: [erm, swad, mpa, miro, miro+swad, miro+mpa, clipood, zero-shot]
settings: {steps: 600, eval_every: 50, keep_weights: false}
