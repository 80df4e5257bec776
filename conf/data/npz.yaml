# Your own arrays, such as x and y, or x_train, y_train, x_test and y_test: data=npz data.path=mine.npz
defaults: [_keys, _self_]

name: npz
