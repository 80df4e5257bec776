# @package _global_
shots: 100
