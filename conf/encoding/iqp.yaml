# Hadamards, then RZ by each feature and ZZ by the product of each pair.
name: iqp
