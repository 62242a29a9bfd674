swad: LossValley
swad_kwargs:
  n_converge: 3
pull: 1e-2
