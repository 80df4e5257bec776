# An RBF support vector machine; C and gamma are chosen on validation data.
name: svm
