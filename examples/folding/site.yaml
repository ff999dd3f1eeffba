# A cluster without prices, so a task may go to any tier that holds it.
# Cards count 1000 MiB for each GB of their label. For your own, write what nvidia-smi reports.
tiers:
  - {name: cpu, cpus: 64, mem: 1T, max_time: 7d, partition: cpu}
  - {name: gpu16, cpus: 32, mem: 256G, gpus: 4, vram: 16000M, partition: gpu, nodes: "gpu[01-04]"}
  - {name: gpu24, cpus: 32, mem: 256G, gpus: 4, vram: 24000M, partition: gpu, nodes: "gpu[05-08]"}
  - {name: gpu40, cpus: 64, mem: 512G, gpus: 4, vram: 40000M, partition: gpu, nodes: "gpu[09-12]"}
  - {name: gpu48, cpus: 64, mem: 512G, gpus: 4, vram: 48000M, partition: gpu, nodes: "gpu[13-16]"}
  - {name: gpu80, cpus: 64, mem: 1T, gpus: 4, vram: 80000M, partition: gpu, nodes: "gpu[17-18]"}
  - {name: gpu96, cpus: 64, mem: 1T, gpus: 4, vram: 96000M, partition: gpu, nodes: "gpu19"}
