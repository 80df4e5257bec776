# Your own table, as CSV, TSV, .xlsx or .parquet: hqnn model=vqc data=csv data.path=wine.csv data.label=class
defaults: [_keys, _self_]

name: csv
