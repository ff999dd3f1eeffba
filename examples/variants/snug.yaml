# From a sheet of paired FASTQ files to one VCF. See README.md.
defaults: {time: 30min, max_time: 12h, max_mem: 16G}

campaigns:
  align:                        # a task for each row, which is one lane of one sample
    table: samples.csv
    id: '{sample}-{lane}'
    mem: 500M + 8 * size("ref.fa")
    command: bwa mem -t {cpus} -R '@RG\tID:{id}\tSM:{sample}' ref.fa {r1} {r2}
      | samtools sort -m 200M -o {out}/lane.bam
  lanes:                        # a task for each sample
    gather: align
    by: '{sample}'
    mem: 200M
    command: samtools merge --write-index {out}/sample.bam {align.out}/lane.bam
  call:                         # a task for each of those
    gather: lanes
    by: '{id}'
    mem: 200M + size
    command: bcftools mpileup -f ref.fa {lanes.out}/sample.bam | bcftools call -mv -Ob -o {out}/calls.bcf
      && bcftools index {out}/calls.bcf
  merge:                        # one task
    gather: call
    mem: 200M + 2 * size
    command: bcftools merge --missing-to-ref -o {out}/all.vcf {call.out}/calls.bcf
