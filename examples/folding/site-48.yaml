# A site whose only card is a 48 GB one.
tiers:
  - {name: gpu48, cpus: 64, mem: 512G, gpus: 4, vram: 48000M}
