# Section 3 of "Reappraising Domain Generalization in Neural Networks"
# Make the release with: dgsplits cwdg shortcut_mnist --out releases/shortcut
title: Backgrounds that give the digit away
experiment: shortcut
release: ./releases/shortcut
configs: [shortcut_mnist]
methods: [erm]
settings: {protocol: leave-one-domain-out, recipe: domainbed, target: plain, steps: 1000}
variants:
  shaded: {sources: [shaded]}
  textured: {sources: [textured]}
  both: {sources: [shaded, textured]}
