# @package _global_
shots: exact
