# @package _global_
observable: "y"
