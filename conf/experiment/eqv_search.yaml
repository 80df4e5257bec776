# @package _global_
# hqnn -m experiment=eqv_search && hqnn vote outputs/eqv_search --by backend,layers,model.repeats,encoding.scale
# The candidates for the tuned design, without noise and under lima's. It trains and validates on the
# 600 images that the tuned experiments do not test, and has next to no test set.
defaults: [_eqv_tuned, _self_]

study: eqv_search
data: {test: 4}

hydra:
  sweeper:
    mean_over: [circuit.seed]
    params:
      data.classes: "[1,9],[1,4,7,9]"
      backend: native,lima
      circuit.seed: 0,1,2
      encoding.scale: 0.15,0.3
    grids:
      - {layers: "4", encoding.per_layer: "3", model.repeats: "3"}
      - {layers: "8", encoding.per_layer: "1", model.repeats: "2"}
      - {layers: "8", encoding.per_layer: "2", model.repeats: "4"}
      - {layers: "12", encoding.per_layer: "1", model.repeats: "3"}
