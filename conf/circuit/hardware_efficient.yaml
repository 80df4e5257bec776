# RY and RZ on each qubit, then a line of CNOTs.
name: hardware_efficient
