tiers:
  - {name: small, cpus: 4, mem: 16G, gpus: 1, vram: 3G, price: 0.24, queue: gpu}
  - {name: large, cpus: 48, mem: 384G, max_time: 2d, nodes: "n[01-04]", select: {model: x}}
