# Rotations and CNOTs placed at random; circuit.seed fixes the layout (RandomLayers).
name: random
