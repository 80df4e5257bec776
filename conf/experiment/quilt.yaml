# @package _global_
# hqnn -m experiment=quilt && hqnn vote outputs/quilt
# QUILT (Silver, Patel and Tiwari, AAAI 2022), a baseline of Qin et al.: five cores that each give the
# bits of the class number, and a one-vs-all classifier for each class.
defaults:
  - _eqv
  - _self_
  - override /circuit: strong
  - override /encoding: amplitude

study: quilt
qubits: 5
layers: 5
circuit: {topology: line}
# Amplitudes cannot tell x from -x, so centred components would lose their sign.
data: {size: null, pca: 32, scaling: minmax}

hydra:
  sweeper:
    params:
      backend: lima,native
    grids:
      - {data.classes: "[1,9],[1,4,7,9]", model.task: bits, seed: range(5)}
      - {data.classes: "[1,9]", model.task: one_vs_all, model.part: range(2)}
      - {data.classes: "[1,4,7,9]", model.task: one_vs_all, model.part: range(4)}
