# A rotation by encoding.scale × feature about encoding.axis.
name: angle
