# A variational quantum classifier: all of a sample's features go into one circuit.
# Images are pooled to 4×4, unless data.size or data.pca says otherwise.
name: vqc
head: linear        # none: class scores come straight from the qubits
input_scales: true  # a trainable factor for each feature
repeats: 1          # times the features are fed in, each time with factors of their own
task: multiclass    # bits and one_vs_all (the members of QUILT), one_vs_one
part: 0             # which class, or which pair: 0 is classes 0 and 1, 1 is classes 0 and 2, ...
