"""From a QNode to circuits that backends run, without calling PennyLane again for each batch."""
