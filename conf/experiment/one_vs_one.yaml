# @package _global_
# hqnn -m experiment=one_vs_one && hqnn vote outputs/one_vs_one
# A baseline of Qin et al.: one binary classifier for each pair of classes.
defaults: [_eqv, _self_]

study: one_vs_one
model: {task: one_vs_one}

hydra:
  sweeper:
    params:
      backend: lima,native
    grids:
      - {data.classes: "[1,9]"}
      - {data.classes: "[1,4,7,9]", model.part: range(6)}
