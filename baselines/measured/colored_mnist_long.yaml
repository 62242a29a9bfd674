title: ERM on ColoredMNIST with +90% held out, for twice as long
release: ./releases/colored-mnist
methods: [erm]
targets: ["+90%"]
settings:
  recipe: domainbed
  protocol: leave-one-domain-out
  steps: 1200
  eval_every: 100
  precision: bf16  # slow on a CPU without bf16 instructions; there, add --set precision=fp32
