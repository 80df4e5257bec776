# An RBF kernel on X, Y and Z of each encoded qubit, or on the words of `readout`.
name: projected_kernel
C: null             # null tries 1, 10, 100 and 0.1 on validation data; a regression's ridge is 1 / C
gamma: null         # in units of 1 / (readings × their variance); null tries 1, 0.25 and 4
bandwidth: 1.0      # multiplies the features
repeats: 1          # times the encoding is applied
