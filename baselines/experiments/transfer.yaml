# Section 3.1 of "Reappraising Domain Generalization in Neural Networks"
title: From one domain to another
experiment: transfer
release: ./releases/cwdg
configs: [pacs]
methods: [erm]
seeds: [0, 1, 2]
settings: {protocol: leave-one-domain-out, target: all, test_fraction: 0.2}
variants:
  art_painting: {sources: [art_painting]}
  art_painting-bottleneck: {sources: [art_painting], bottleneck: 2}
  cartoon: {sources: [cartoon]}
  cartoon-bottleneck: {sources: [cartoon], bottleneck: 2}
  photo: {sources: [photo]}
  photo-bottleneck: {sources: [photo], bottleneck: 2}
  sketch: {sources: [sketch]}
  sketch-bottleneck: {sources: [sketch], bottleneck: 2}
