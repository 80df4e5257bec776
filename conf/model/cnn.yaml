# Two 3×3 convolutions, each pooled, then a linear layer.
name: cnn
filters: 8
