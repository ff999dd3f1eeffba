defaults: {attempts: 3, budget: {cost: 10}, warn: USR1@5min}
campaigns:
  a: &a
    inputs: [batches/]
    command: embed {} -o {out}
    let: {n: 4}
    vary: {seed: [1, 2]}
    on_gpu: {cpus: 2, mem: 8G}
  b: {<<: *a, after: a, shard: 1/4, collect: "json:r.json", max_mem: 4G, pack: 1h}
