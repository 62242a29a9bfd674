title: ERM on ColoredMNIST, under DomainBed's recipe
release: ./releases/colored-mnist
methods: [erm]
settings:
  recipe: domainbed
  protocol: leave-one-domain-out
  steps: 600
  eval_every: 100
  precision: bf16  # slow on a CPU without bf16 instructions; there, add --set precision=fp32
