# The squared overlaps of encoded states, given to a support vector machine or to kernel ridge regression.
name: fidelity_kernel
C: null             # null tries 1, 10, 100 and 0.1 on validation data; a regression's ridge is 1 / C
bandwidth: 1.0      # multiplies the features
repeats: 1          # times the encoding is applied
