# @package _global_
shots: 1024
