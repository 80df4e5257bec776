# Logistic regression.
name: linear
