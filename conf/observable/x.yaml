# @package _global_
observable: "x"
