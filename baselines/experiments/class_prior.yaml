# Section 5 of "Reappraising Domain Generalization in Neural Networks"
# Half of sketch is kept for testing, so that no run trains on a test image.
title: Taking more and more classes from the test domain
experiment: class-prior
release: ./releases/cwdg
configs: [pacs]
methods: [erm]
seeds: [0, 1, 2]
settings: {protocol: leave-one-domain-out, target: sketch, test_fraction: 0.5}
variants:
  sketch-0:
    cells: [art_painting/giraffe, art_painting/elephant, art_painting/dog, art_painting/guitar, art_painting/horse, art_painting/house, art_painting/person]
  sketch-1:
    cells: [sketch/giraffe,
      art_painting/elephant, art_painting/dog, art_painting/guitar, art_painting/horse, art_painting/house, art_painting/person]
  sketch-2:
    cells: [sketch/giraffe, sketch/elephant,
      art_painting/dog, art_painting/guitar, art_painting/horse, art_painting/house, art_painting/person]
  sketch-3:
    cells: [sketch/giraffe, sketch/elephant, sketch/dog,
      art_painting/guitar, art_painting/horse, art_painting/house, art_painting/person]
  sketch-4:
    cells: [sketch/giraffe, sketch/elephant, sketch/dog, sketch/guitar,
      art_painting/horse, art_painting/house, art_painting/person]
  sketch-5:
    cells: [sketch/giraffe, sketch/elephant, sketch/dog, sketch/guitar, sketch/horse,
      art_painting/house, art_painting/person]
  sketch-6:
    cells: [sketch/giraffe, sketch/elephant, sketch/dog, sketch/guitar, sketch/horse, sketch/house,
      art_painting/person]
