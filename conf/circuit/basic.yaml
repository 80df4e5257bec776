# RX on each qubit, then a ring of CNOTs (BasicEntanglerLayers).
name: basic
