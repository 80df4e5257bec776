# @package _global_
# hqnn -m experiment=eqv_tuned_mnist4 && hqnn vote outputs/eqv_tuned_mnist4
# eqv_tuned_mnist2 on digits 1, 4, 7 and 9.
defaults: [eqv_tuned_mnist2, _self_]

study: eqv_tuned_mnist4
encoding: {scale: 0.15}
data: {classes: [1, 4, 7, 9]}
