# Sequence embeddings, on a GPU where the site has one and on cores where not. See README.md.
defaults:
  site: cloud.yaml
  inputs: [batches/]

campaigns:
  embed:
    command: embed {} --tokens {tokens} -o {out}
    chunk: 10                   # rows in a piece, under the header; for real data, 100000
    time: 1h
    let:
      width: 640                # of the model's embeddings
      weights: 0.3              # the model's weights on the device, in GB
      # Tokens in a batch: 4096 for each GB that the weights and 1 GB of workspace leave free.
      tokens: default(clamp(floor(4096 * max(0.5, gpu_memory / 1e9B - weights - 1)), 4096, 131072),
        16384)
    shrink: {tokens: 4096}      # halved, down to this, if the device runs out of memory
    on_gpu:
      cpus: 2
      mem: 8G
      gpus: 1
      vram: if(width >= 1024, 6G, 3G)
    on_cpu:
      cpus: default(clamp(size / 2M, 4, 16), 16)
      mem: cpus * 2G

  stats:
    command: batch-stats {} -o {out}
    time: 10min
    cpus: default(clamp(size / 1G, 1, 4), 1)
    mem: default(clamp(3 * size + 2G, 4G, 32G), 4G)

  summary:                      # one table, from the statistics of every input
    gather: stats
    command: join-stats {stats.out}/stats.tsv -o {out}
    time: 10min
    mem: 1G + 2 * size
