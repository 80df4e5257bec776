# @package _global_
# hqnn -m experiment=eqv_tuned_mnist2 && hqnn vote outputs/eqv_tuned_mnist2
# Nine members of our best 4-qubit design on digits 1 and 9, beside classical models on the same features.
defaults: [_eqv_tuned, _self_]

study: eqv_tuned_mnist2
encoding: {scale: 0.3, per_layer: 2}

hydra:
  sweeper:
    grids:
      - {backend: "lima,belem,quito", circuit.seed: "0,1,2", model.repeats: "4"}
      - {model: "linear,mlp,svm", control: tuned}
