# Your own CSV or TSV table: hqnn model=vqc data=csv data.path=wine.csv data.label=class
defaults: [_keys, _self_]

name: csv
