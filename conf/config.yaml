defaults:
  - _self_
  - model: quanv
  - circuit: strong
  - encoding: angle
  - qubits: "4"
  - observable: z
  - shots: exact
  - backend: native
  - data: mnist
  - trainer: converge
  - experiment: null

task: classification  # regression
metric: auto        # accuracy, balanced_accuracy, f1, roc_auc, pr_auc, log_loss; rmse, mae, r2

layers: 3
readout: auto       # all, wires as in [0,2], or Pauli words as in [Z0Z1,X2]; auto reads the wires that the circuit leaves
gradient: auto      # adjoint, matched, parameter_shift, spsa
seed: 0             # weights, shuffling and shots; the split follows data.seed alone
device: cpu         # cuda, cuda:N

circuit:
  seed: 42          # fixes the layout of a random circuit
  entangler: auto   # cnot, cz, cy, iswap, none
  topology: auto    # ring, shifted, line, brick, star, full, tree
  init: uniform     # normal, small, zeros
  survivors: 1      # the wires that circuit=qcnn pools down to

encoding:
  axis: "y"
  scale: 2.0
  per_layer: null   # rotation layers before each circuit layer, under encoding=reupload

control: none       # run this trial as one control: frozen, unentangled, classical, tuned
tuning: 12          # the settings that a tuned model tries, at most
controls: false     # add all controls to the sweep
family: null        # the name under which it is ranked against other models; null is the model's
diagnostics: false  # record what `hqnn inspect` measures
eval_backend: []    # further backends on which the trained model is evaluated

study: default
output_dir: outputs
