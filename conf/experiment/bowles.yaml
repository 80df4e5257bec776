# @package _global_
# hqnn -m experiment=bowles data=two_curves data.features=4 && hqnn report outputs/bowles
# Twelve models of Bowles, Ahmed and Schuld (arXiv:2403.07059) on one binary table: five folds of each cell,
# then five seeds of each family's winner on all folds. Keys are in the authors' order, which breaks ties.
defaults:
  - override /data: linearly_separable

study: bowles
seed: 42
data: {folds: 5, scaling: signed}
encoding: {scale: 1.5707963267948966}  # π/2
trainer: {batch_size: 32, plateau: 200, max_epochs: 50}

hydra:
  sweeper:
    refit:
      seed: range(5)
    grids:
      - family: circuit_centric
        derive: hqnn.experiments.bowles.keys:circuit_centric
        model: {function: "hqnn.experiments.bowles.models:circuit_centric", hybrid: true}
        data.scaling: none
        encoding.name: amplitude
        readout: 0
        trainer.lr: &rates 0.001,0.01,0.1
        model.options.copies: 1,2,3
        layers: 1,5,10

      - family: data_reuploading
        derive: hqnn.experiments.bowles.keys:data_reuploading
        model: {function: "hqnn.experiments.bowles.models:data_reuploading", hybrid: true}
        encoding.name: in_circuit
        circuit.function: hqnn.experiments.bowles.circuits:reuploading
        trainer.lr: *rates
        layers: 1,5,10,15
        readout: single,half,full

      - family: dressed_circuit
        derive: &per_feature hqnn.experiments.bowles.keys:qubit_per_feature
        model: {function: "hqnn.experiments.bowles.models:dressed_circuit", hybrid: true}
        data.scaling: standard
        encoding.name: in_circuit
        circuit.function: hqnn.experiments.bowles.circuits:ry_rings
        trainer.max_epochs: 500
        trainer.lr: *rates
        layers: 1,5,10,15

      - family: iqp_variational
        derive: *per_feature
        model: {function: "hqnn.experiments.bowles.models:iqp_variational", hybrid: true}
        encoding.function: hqnn.experiments.bowles.circuits:repeated_iqp
        encoding.options.couple_each: false
        circuit.entangler: cz
        readout: Z0Z1
        trainer.lr: *rates
        layers: 1,5,10,15
        encoding.options.repeats: 1,5,10

      - family: tree_tensor
        derive: hqnn.experiments.bowles.keys:tree_tensor
        model: {function: "hqnn.experiments.bowles.models:tree_tensor", hybrid: true}
        data.scaling: none
        encoding.name: amplitude
        circuit.function: hqnn.experiments.bowles.circuits:halving_tree
        layers: 1
        readout: 0
        trainer.lr: *rates

      - family: separable_variational
        derive: hqnn.experiments.bowles.keys:separable_variational
        model: {function: "hqnn.experiments.bowles.models:separable_variational", hybrid: true}
        encoding.name: in_circuit
        circuit.function: hqnn.experiments.bowles.circuits:lone_qubits
        layers: 1,3,5,10
        trainer.lr: *rates

      - family: iqp_kernel
        derive: *per_feature
        model: fidelity_kernel
        encoding.function: hqnn.experiments.bowles.circuits:repeated_iqp
        encoding.options.couple_each: false
        model.C: &costs 0.1,1,10,100
        encoding.options.repeats: 1,5,10

      - family: separable_kernel
        derive: *per_feature
        model: fidelity_kernel
        encoding.function: hqnn.experiments.bowles.circuits:tilted
        model.C: *costs
        model.repeats: 1,3,5,10

      - family: projected_kernel
        derive: hqnn.experiments.bowles.keys:projected_kernel
        model: projected_kernel
        encoding.function: hqnn.experiments.bowles.circuits:heisenberg
        model.C: *costs
        model.gamma_factor: 0.1,1,10  # which derive turns into model.gamma
        encoding.options.time: 0.01,0.1,1
        encoding.options.steps: 1,3,5

      - family: kitchen_sinks
        derive: hqnn.experiments.bowles.keys:kitchen_sinks
        model: kitchen_sinks
        model.bandwidth: 1.0
        model.C: 1.0e+12  # no penalty
        encoding: {axis: x, scale: 1.0}
        circuit.function: hqnn.experiments.bowles.circuits:sink_cnots
        layers: 1
        shots: 1
        model.episodes: 10,100,500,2000
        qubits: full,half

      - family: svc
        model: {function: "hqnn.experiments.bowles.classical:svc", fitted: true}
        data.scaling: none
        model.options.C: *costs
        model.options.gamma: 0.001,0.01,0.1,1

      - family: mlp
        model: {function: "hqnn.experiments.bowles.classical:mlp", fitted: true}
        data.scaling: none
        model.options.alpha: 0.01,0.001,0.0001
        model.options.hidden_layer_sizes: "[100],[10,10,10,10],[50,10,5]"
        model.options.learning_rate_init: *rates
