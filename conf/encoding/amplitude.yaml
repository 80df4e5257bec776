# The features, padded and normalised, are the state's amplitudes.
name: amplitude
