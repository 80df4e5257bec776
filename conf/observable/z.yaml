# @package _global_
observable: "z"
