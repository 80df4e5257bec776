"""The two classical models: scikit-learn's, with the settings that their grids leave alone."""

from functools import partial

from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

svc = partial(SVC, kernel="rbf")
mlp = partial(MLPClassifier, batch_size=32, max_iter=3000)
