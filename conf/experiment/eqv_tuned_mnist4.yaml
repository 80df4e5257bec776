# @package _global_
# hqnn -m experiment=eqv_tuned_mnist4 && hqnn vote outputs/eqv_tuned_mnist4
# eqv_tuned_mnist2 on digits 1, 4, 7 and 9, tested on all the images that are left.
defaults: [eqv_tuned_mnist2, _self_]

study: eqv_tuned_mnist4
encoding: {scale: 0.15, per_layer: 1}
data: {classes: [1, 4, 7, 9], test: 1400}

hydra:
  sweeper:
    grids:
      - {backend: "lima,belem,quito", circuit.seed: "0,1,2", model.repeats: "2"}
      - {model: "linear,mlp,svm", control: tuned}
