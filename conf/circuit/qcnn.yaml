# Convolutions with shared weights, and poolings that halve the wires. Only the survivors are read.
name: qcnn
