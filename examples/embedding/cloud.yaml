# AWS GPU instances, in US dollars per node-hour, as the Platforma project lists them.
# Cores and memory do not grow with the card, so a tier must fit in all three.
# The sizes are the instances' own; a pod can get somewhat less than all of one.
tiers:
  - {name: gpu-3g, cpus: 4, mem: 16G, gpus: 1, vram: 3G, price: 0.24,
     selector: {node.kubernetes.io/instance-type: g6f.xlarge}}
  - {name: gpu-6g, cpus: 8, mem: 32G, gpus: 1, vram: 6G, price: 0.49,
     selector: {node.kubernetes.io/instance-type: g6f.2xlarge}}
  - {name: gpu-12g, cpus: 16, mem: 64G, gpus: 1, vram: 12G, price: 0.98,
     selector: {node.kubernetes.io/instance-type: g6f.4xlarge}}
  - {name: gpu-24g, cpus: 8, mem: 32G, gpus: 1, vram: 24G, price: 0.98,
     selector: {node.kubernetes.io/instance-type: g6.2xlarge}}
  - {name: gpu-48g, cpus: 8, mem: 32G, gpus: 1, vram: 48G, price: 2.36,
     selector: {node.kubernetes.io/instance-type: g6e.2xlarge}}
  - {name: gpu-96g, cpus: 48, mem: 192G, gpus: 4, vram: 48G, price: 10.59,
     selector: {node.kubernetes.io/instance-type: g6e.12xlarge}}
