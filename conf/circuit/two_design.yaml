# A brickwork of CZs, each followed by RY on both its qubits (SimplifiedTwoDesign).
name: two_design
