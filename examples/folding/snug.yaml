# Protein folding in two stages, with AlphaFold 2 or 3. See README.md.
defaults:
  site: site.yaml
  inputs: [complexes/]          # one FASTA file per complex, with a record for each chain
  cpus: 8
  time: 1d
  max_time: 7d
  max_mem: 1T
  require: residues <= longest  # the limit is on the length before padding
  let:
    safety: 1.25

campaigns:
  af2_features:
    command: make-features --model af2 {} {out}
    mem: safety * (base + per_residue * residues)
    grow: 1.1
    let: {base: 64000M, per_residue: 120M, longest: 5000}

  af3_features:
    command: make-features --model af3 {} {out}
    mem: safety * (base + per_residue * residues)
    grow: 1.1
    let: {base: 24000M, per_residue: 8M, longest: 7000}

  af2_infer:
    command: infer --model af2 {} {af2_features.out} {out}
    after: af2_features
    mem: safety * (base + per_pair * tokens^2)
    vram: vram_per_pair * tokens^2
    spill: 16000M               # host memory that spilled device data may not use
    let:
      tokens: residues
      base: 16000M
      per_pair: 0.0055M
      vram_per_pair: 0.0055M
      longest: 5000

  af3_infer:
    command: infer --model af3 --tokens {tokens} -o {out} {af3_features.out}
    after: af3_features
    batch: 4                    # the model is loaded and compiled once for these
    by: '{tokens}'              # which must be padded to one size
    mem: safety * (base + per_pair * tokens^2)
    vram: vram_per_pair * tokens^2
    spill: 8000M
    let:
      tokens: bucket(residues, 128, 256, 512, 768, 1024, 1280, 1536, 2048, 2560, 3072, 3584,
        4096, 4608, 5120)
      base: 8000M
      per_pair: 0.0045M
      vram_per_pair: 0.0045M
      longest: 7000
