# Section 3.2 of "Reappraising Domain Generalization in Neural Networks"
# The paper gives the order of adding for sketch and cartoon only. Every run sees 1,500 images, 36 to a batch.
title: Adding source domains at a constant training size
experiment: added-domains
release: ./releases/cwdg
configs: [pacs]
methods: [erm]
seeds: [0, 1, 2]
settings: {protocol: leave-one-domain-out, max_train_rows: 1500}
variants:
  art_painting-1: {target: art_painting, sources: [cartoon], batch_size: 36}
  art_painting-2: {target: art_painting, sources: [cartoon, sketch], batch_size: 18}
  art_painting-3: {target: art_painting, sources: [cartoon, sketch, photo], batch_size: 12}
  cartoon-1: {target: cartoon, sources: [sketch], batch_size: 36}
  cartoon-2: {target: cartoon, sources: [sketch, art_painting], batch_size: 18}
  cartoon-3: {target: cartoon, sources: [sketch, art_painting, photo], batch_size: 12}
  photo-1: {target: photo, sources: [sketch], batch_size: 36}
  photo-2: {target: photo, sources: [sketch, cartoon], batch_size: 18}
  photo-3: {target: photo, sources: [sketch, cartoon, art_painting], batch_size: 12}
  sketch-1: {target: sketch, sources: [photo], batch_size: 36}
  sketch-2: {target: sketch, sources: [photo, art_painting], batch_size: 18}
  sketch-3: {target: sketch, sources: [photo, art_painting, cartoon], batch_size: 12}
