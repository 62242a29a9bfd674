title: ERM on RotatedMNIST, under DomainBed's recipe
release: ./releases/rotated-mnist
methods: [erm]
targets: ["30"]
settings:
  recipe: domainbed
  protocol: leave-one-domain-out
  steps: 800
  eval_every: 400
  precision: bf16  # slow on a CPU without bf16 instructions; there, add --set precision=fp32
