# One circuit slid over the image, then a linear layer.
name: quanv
kernel: null        # null: the square with one pixel per qubit; or 3, or [2,3]
stride: null        # null: the kernel
stages: 1           # quanvolutions stacked on each other
filters: 1          # circuits side by side in each stage
channels: separate  # separate: each channel passes through the circuit alone; joint: all at once
