# @package _global_
# hqnn -m experiment=eqv_search && hqnn vote outputs/eqv_search --by backend,layers,model.repeats,encoding.scale
# The candidates for the tuned design, without noise and under lima's. It uses splits of its own,
# with a large validation set and next to no test set.
defaults: [_eqv_tuned, _self_]

study: eqv_search
data: {val: 600, test: 4}

hydra:
  sweeper:
    mean_over: [data.seed, circuit.seed]
    params:
      data.seed: 100,101
      data.classes: "[1,9],[1,4,7,9]"
      backend: native,lima
      circuit.seed: 0,1,2
      encoding.scale: 0.15,0.3
    grids:
      - {layers: "4", encoding.per_layer: "3", model.repeats: "3"}
      - {layers: "8", encoding.per_layer: "1", model.repeats: "2"}
      - {layers: "8", encoding.per_layer: "2", model.repeats: "4"}
      - {layers: "12", encoding.per_layer: "1", model.repeats: "3"}
