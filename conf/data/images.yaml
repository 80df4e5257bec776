# Your own images, one folder for each class: data=images data.path=FOLDER
defaults: [_keys, _self_]

name: images
