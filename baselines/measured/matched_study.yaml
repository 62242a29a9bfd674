title: The trained methods of the study of the matched split
release: pacs-siglip
methods: [erm, swad, clipood]
seeds: [0, 1, 2]
settings: {frozen: true, steps: 500, eval_every: 100}
