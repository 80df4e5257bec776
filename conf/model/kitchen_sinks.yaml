# Random mixtures of the features go through a fixed circuit, and its readings into a linear model.
name: kitchen_sinks
C: null             # null tries 1, 10, 100 and 0.1 on validation data; the penalty is 1 / C
episodes: 100       # mixtures, each with one run of the circuit
bandwidth: null     # the standard deviation of the mixing weights; null is 1 / √features
