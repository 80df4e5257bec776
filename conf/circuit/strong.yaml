# Rot on each qubit, then a ring of CNOTs whose reach grows by layer (StronglyEntanglingLayers).
name: strong
