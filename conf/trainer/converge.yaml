# Trains until the validation loss stops improving, and keeps the best weights.
epochs: null        # a number trains for exactly that many epochs, and keeps the last weights
max_epochs: 1000    # a trial that is still improving here is marked as unconverged
patience: null      # epochs without improvement before training stops; null fits the size of the data
plateau: null       # N: an epoch is N batches drawn with replacement, and training stops when their loss levels off
batch_size: 64
lr: 0.03
optimizer: adam     # adamw, sgd, momentum, rmsprop
weight_decay: 0.0
schedule: constant  # cosine
class_weight: auto  # balanced, none; auto balances where the rarest class has under half the commonest's rows
eval_every: 1       # epochs between passes over the validation split
