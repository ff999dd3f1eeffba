# A site without a GPU, where on_cpu applies.
tiers:
  - {name: cpu, cpus: 32, mem: 128G}
