name: mlp
hidden: 64
depth: 1
