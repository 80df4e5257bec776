# @package _global_
# hqnn -m experiment=eqv_mnist2 && hqnn vote outputs/eqv_mnist2
# Qin et al. on digits 1 and 9: three variants, with four copies on each device and four without noise.
defaults: [_eqv, _self_]

study: eqv_mnist2

hydra:
  sweeper:
    params:
      backend: lima,belem,quito,native
      circuit.seed: 0,1,2
      seed: range(4)
