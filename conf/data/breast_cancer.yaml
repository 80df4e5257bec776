# 569 tumours, 30 measurements, 2 diagnoses.
defaults: [_keys, _self_]

name: breast_cancer
