# Gradient-boosted trees; their settings and number are chosen on validation data.
name: boosting
