# @package _global_
# hqnn -m experiment=eqv_noise && hqnn vote outputs/eqv_noise --where device=lima,belem,quito_x8
# Does voting overtake averaging as one of three devices gets worse? On digits 1, 4, 7 and 9.
defaults: [_eqv, _self_]

study: eqv_noise
data: {classes: [1, 4, 7, 9]}

hydra:
  sweeper:
    params:
      circuit.seed: 0,1,2
    grids:
      - {backend: "lima,belem"}
      - {backend: quito, backend.noise: "1,2,4,8,16"}
