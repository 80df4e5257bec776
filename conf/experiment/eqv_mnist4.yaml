# @package _global_
# hqnn -m experiment=eqv_mnist4 && hqnn vote outputs/eqv_mnist4
# eqv_mnist2 on digits 1, 4, 7 and 9.
defaults: [eqv_mnist2, _self_]

study: eqv_mnist4
data: {classes: [1, 4, 7, 9]}
