# Every key of `data` with its default. The other files in this folder start from it.
name: ???
classes: null       # the classes to keep, such as [1,9]; null keeps all
train: null         # a number of samples or a fraction; null takes what the other splits leave
val: null           # null takes a fifth, or all of the data's own validation part
test: null          # null takes a fifth, or all of the data's own test part
seed: 0             # decides the split
folds: null         # k: one test set, and validation rotates over the rest; each fold is a trial
fold: null          # one of them, counted from 0; null runs each; all trains on all of them at once
shuffle_folds: true # false cuts the folds from the rows in the source's order, as scikit-learn's cv=k does
group: null         # csv: a column whose equal values stay in one split
time: null          # csv: a column of numbers or dates by which the splits follow one another
bag: null           # the number of a bagged resample of the training split; null trains on the split itself
bag_fraction: 1.0   # the size of the bag, as a fraction of the training split
bag_replace: true   # whether the bag is drawn with replacement

size: null          # images are average-pooled to size × size; null keeps their size
color: null         # false turns images grey, true gives three channels; null follows the data
deskew: false       # centre each image and shear it upright before pooling
pca: null           # the number of principal components to keep
scaling: auto       # none, minmax, signed, standard or shared; auto is none for pixels and minmax for the rest

path: null          # csv, npz, idx, images: the file or folder
header: true        # csv: false if the first row is a sample; the columns are then column_1, column_2, …
label: null         # csv: the name of the label column
ignore: []          # csv: columns to leave out
categorical: []     # csv: columns to one-hot encode although they hold numbers
decimal: null       # csv: point or comma, where the numbers do not tell
samples: 1000       # synthetic sets: how many to generate
noise: 0.1          # synthetic sets: the standard deviation of the noise
features: null      # linearly_separable, hidden_manifold, two_curves: their number
difficulty: null    # the sets that end in _diff: the manifold's dimension, the curves' degree or the number of planes
