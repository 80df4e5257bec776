"""`hqnn inspect`: draw a trial's circuit and measure it, without training."""

import argparse
import json

from hqnn.errors import UserError
from hqnn.startup import preload_training

_EXAMPLES = """examples:
  hqnn inspect circuit=basic observable=x
  hqnn inspect model=vqc circuit=two_design qubits=6 layers=4 --json
"""

_MEANINGS = {
    "expressibility": "KL divergence from Haar-random states; 0 is the most expressive",
    "entanglement": "Meyer–Wallach; 0 for product states, at most 1",
    "gradient_variance": "per weight and output; halves with each qubit on a barren plateau",
}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="hqnn inspect",
        description="Draw a trial's circuit and measure it, exactly and without noise.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for one trial of `hqnn`")
    parser.add_argument("--config-dir", "-cd", help="a folder of your own config files")
    parser.add_argument("--json", action="store_true", help="print the numbers alone, as JSON")
    arguments = parser.parse_intermixed_args(argv)

    from hqnn.sweep.composing.composition import compose_config

    config = compose_config(arguments.overrides, arguments.config_dir)
    if not (config.has_circuit and config.model.descends):
        chosen = "control=classical" if config.control == "classical" else f"model={config.model.name}"
        what = "trainable circuit" if config.has_circuit else "circuit"
        raise UserError(f"{chosen} has no {what} to inspect. Try model=quanv, vqc or dressed.")

    preload_training(has_circuits=True)
    from hqnn.models.quantum import blocks_of
    from hqnn.training.building import untrained_model
    from hqnn.training.model_circuits import diagnose_circuit, draw_circuits

    model = untrained_model(config)
    found = diagnose_circuit(model)
    if arguments.json:
        print(json.dumps(found._asdict()))
        return 0
    features = blocks_of(model)[0].function.n_features
    readout = "" if config.readout == "auto" else f" readout={config.readout}"
    print(
        f"circuit={config.circuit.name} qubits={config.qubits} layers={config.layers} "
        f"observable={config.observable}{readout} encoding={config.encoding.name} ({features} features)\n"
    )
    print(draw_circuits(model))
    for name, meaning in _MEANINGS.items():
        value = getattr(found, name)
        print(f"{name.replace('_', ' '):<19}{'skipped' if value is None else f'{value:.3g}':<11}{meaning}")
    dead = f"{found.dead_weights} of {found.circuit_weights}"
    print(f"{'dead weights':<19}{dead:<11}weights that cannot affect any output")
    if found.dead_weights == found.circuit_weights:
        print("\nThis circuit cannot learn: its outputs are the same for all weights.")
    return 0
