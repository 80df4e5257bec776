# Angle encoding before every layer.
name: reupload
