# A random forest; its settings are chosen on validation data.
name: forest
