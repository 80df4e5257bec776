# Your own IDX files, gzipped or not: data=idx data.path=FOLDER, or the path of one image file
defaults: [_keys, _self_]

name: idx
