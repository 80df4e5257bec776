# @package _global_
# hqnn -m experiment=eqv_drift
# hqnn vote outputs/eqv_drift --eval-backend lima,belem,quito --by backend.overrotation,backend.day
# Does voting overtake averaging when devices drift? Members train on day 0 and are tested on eight others.
defaults: [_eqv, _self_]

study: eqv_drift
eval_backend:
  - ${backend.name}_day1
  - ${backend.name}_day2
  - ${backend.name}_day3
  - ${backend.name}_day4
  - ${backend.name}_day5
  - ${backend.name}_day6
  - ${backend.name}_day7
  - ${backend.name}_day8

hydra:
  sweeper:
    params:
      data.classes: "[1,9],[1,4,7,9]"
      circuit.seed: 0,1,2
      backend.overrotation: 0,0.02,0.05,0.1,0.2,0.3
    grids:
      - {backend: lima, seed: 0}
      - {backend: belem, seed: 1}
      - {backend: quito, seed: 2}
      - {backend: native, seed: "0,1,2", eval_backend: "[]"}
